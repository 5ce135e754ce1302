# Optional: `vocabx run load`.
stages:
  load:
    desc: Raise the concurrency until throughput stops growing, for both models, with speculation and without.
    wdir: ../..
    cmd: python -m stages.load
    deps:
      - stages/load/__main__.py
      - data/fingerprints/load.json
      - data/fingerprints/hardware.json
      - data/splits
      - models/adapted
      - models/control
    outs:
      - reports/load.svg: &note {cache: false, persist: true}
      - reports/load.json: *note
