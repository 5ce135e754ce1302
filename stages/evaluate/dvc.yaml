# Optional: `vocabx run evaluate`.
stages:
  evaluate:
    desc: Score the base, the control and the adapted model by likelihood.
    wdir: ../..
    cmd: python -m stages.evaluate
    deps:
      - stages/evaluate/__main__.py
      - data/fingerprints/evaluate.json
      - data/fingerprints/choices.json
      - data/fingerprints/weights.json
      - data/splits
      - models/adapted
      - models/control
    outs:
      - reports/evaluation.json: {cache: false, persist: true}
