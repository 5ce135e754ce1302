# A stage's file in data/fingerprints holds a hash of its code and the values of its params; see docs/architecture.md.
stages:
  fingerprint:
    desc: Check the params, and note each stage's code and params, the logs, the base model and the machine.
    cmd: python -m stages.fingerprint
    meta: {format: 6}
    always_changed: true
    outs:
      - data/fingerprints: &note {cache: false, persist: true}
      # Stands in for data/distill, so that without a teacher no vocabulary waits for the control.
      - data/labels: *note

  sample:
    desc: Fold and split the logs.
    cmd: python -m stages.sample
    deps:
      - stages/sample.py
      - data/fingerprints/sample.json
      - data/fingerprints/tokenizer.json
      - data/fingerprints/logs.json
    outs: [data/splits]

  mine:
    desc: List the candidates for new tokens.
    cmd: python -m stages.mine
    deps:
      - stages/mine.py
      - data/fingerprints/mine.json
      - data/fingerprints/tokenizer.json
      - data/splits
      - data/${finetune.objective}
    outs: [data/candidates]

  count:
    desc: Count each candidate over the whole training set.
    cmd: python -m stages.count
    deps:
      - stages/count.py
      - data/fingerprints/count.json
      - data/candidates
    outs: [data/counts]

  estimate:
    desc: Fit a share for the candidates that the sample lacks.
    cmd: python -m stages.estimate
    deps:
      - stages/estimate.py
      - data/fingerprints/estimate.json
      - data/splits
      - data/candidates
      - data/counts
    outs: [data/estimates]

  probe:
    desc: Find the words and fragments that the model rebuilds, if select.method asks for them.
    cmd: python -m stages.probe
    deps:
      - stages/probe.py
      - data/fingerprints/probe.json
      - data/fingerprints/probing.json
      - data/fingerprints/tokenizer.json
      - data/fingerprints/weights.json
      - data/splits
    outs: [data/probe]

  select:
    desc: Choose and prune the vocabulary.
    cmd: python -m stages.select
    deps:
      - stages/select.py
      - data/fingerprints/select.json
      - data/fingerprints/tokenizer.json
      - data/splits
      - data/candidates
      - data/counts
      - data/estimates
      - data/probe
      - data/${finetune.objective}
    outs:
      - models/tokenizer
      - reports/vocabulary.json
      - reports/new_tokens.csv

  budgets:
    desc: Predict the cost at other caps on new tokens.
    cmd: python -m stages.budgets
    deps:
      - stages/budgets.py
      - data/fingerprints/budgets.json
      - data/splits
      - data/candidates
      - data/counts
      - data/estimates
      - data/probe
      - reports/vocabulary.json
      - data/${finetune.objective}
    outs: [reports/budgets.csv]

  resize:
    desc: Give the base model the new vocabulary's rows.
    cmd: python -m stages.resize
    deps:
      - stages/resize.py
      - data/fingerprints/resize.json
      - data/fingerprints/tokenizer.json
      - data/fingerprints/weights.json
      - data/splits
      - data/probe
      - models/tokenizer
      - data/${finetune.objective}
    outs: [models/resized]

  fine-tune:
    foreach:
      adapted: {start: models/resized, learns: "data/${finetune.objective}"}
      control: {start: data/fingerprints/weights.json, learns: data/labels}
    do:
      desc: Train one side, or copy the control if it is served already.
      cmd: python -m stages.fine_tune ${key}
      deps:
        - stages/fine_tune.py
        - data/fingerprints/fine-tune.json
        - data/fingerprints/fine-tune@${key}.json
        - data/fingerprints/tokenizer.json
        - data/splits
        - ${item.start}
        - ${item.learns}
      outs:
        - models/${key}
        - reports/training/${key}.csv
        - reports/training/${key}-validation.csv

  teach:
    desc: Have the control answer the training requests, if finetune.objective is distill.
    cmd: python -m stages.teach
    deps:
      - stages/teach.py
      - data/fingerprints/teach.json
      - data/splits
      - models/control
    outs: [data/distill]

  serve-benchmark:
    desc: Measure cost and quality of both sides.
    cmd: python -m stages.serve_benchmark
    deps:
      - stages/serve_benchmark.py
      - data/fingerprints/serve-benchmark.json
      - data/fingerprints/hardware.json
      - data/splits
      - models/adapted
      - models/control
      - reports/vocabulary.json
    # Kept while the stage runs, so that the last result outlives a failed benchmark.
    outs:
      - reports/serving.json: *note
      - reports/answers.jsonl: {persist: true}
    metrics:
      - reports/metrics.json: *note

  report:
    desc: Put every result on one page.
    cmd: python -m stages.report
    deps:
      - stages/report.py
      - data/fingerprints/report.json
      - data/splits
      - models/tokenizer
      - reports/new_tokens.csv
      - reports/budgets.csv
      - reports/training/adapted.csv
      - reports/training/adapted-validation.csv
      - reports/training/control.csv
      - reports/serving.json
      - reports/answers.jsonl
    outs: [reports/report.html]

plots:
  - Loss per answer:
      x: step
      y: {reports/training/adapted.csv: loss, reports/training/control.csv: loss}
  - Same answers on validation requests:
      x: examples
      y: {reports/training/adapted-validation.csv: agreement}
  - Estimated loss on validation requests:
      x: examples
      y: {reports/training/adapted-validation.csv: [loss, loss_high]}
  - Predicted cost against budget:
      x: budget
      y: {reports/budgets.csv: cost}
