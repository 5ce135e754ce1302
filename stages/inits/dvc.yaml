# Optional: `vocabx run inits`.
stages:
  inits:
    desc: Compare the row initialisers.
    wdir: ../..
    cmd: python -m stages.inits
    deps:
      - stages/inits/__main__.py
      - data/fingerprints/inits.json
      - data/fingerprints/inits-corpus.json
      - data/fingerprints/tokenizer.json
      - data/fingerprints/weights.json
      - data/fingerprints/hardware.json
    outs:
      - reports/inits.json: &kept {cache: false, persist: true}
      - reports/inits.svg: *kept
