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
    params: [evaluate.varied_requests, serve.split, serve.max_answer_tokens, serve.batch_size]
    outs:
      - reports/fidelity.json: {cache: false, persist: true}
