# Optional: `vocabx run fidelity`.
stages:
  fidelity:
    desc: Compare the adapted model with its control on requests that the logs lack, and in sampling.
    wdir: ../..
    cmd: python -m stages.fidelity
    deps:
      - stages/fidelity/__main__.py
      - data/fingerprints/fidelity.json
      - data/splits
      - models/adapted
      - models/control
    outs:
      - reports/fidelity.json: {cache: false, persist: true}
