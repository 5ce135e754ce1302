# The demo's settings. docs/reference/params.md has the defaults and limits.
format: 5  # which defaults the keys that are missing here take

corpus:  # Your logs
  path: data/intents  # the logs: a file, a glob, or a folder, in which `test` is held out
  prompt_column: null  # for records of no known form: the request's column or key
  answer_column: null  # and the answer's; dots reach into objects and lists
  system_column: null  # the one that holds a system prompt, unless it is called system
  user_column: null  # the one with a user's id; select.min_records then counts users
  skip_share: 0.0  # share of the records that may be broken, and skipped
  turns: all  # which of a chat's assistant turns are answers
  part_separator: null  # what your server joins a message's text parts with; null as vLLM does
  unanswered: false  # records may be requests alone; needs model.served

model:  # Your model
  name: HuggingFaceTB/SmolLM2-135M-Instruct  # the base model: a hub name or a folder
  served: false  # it is the model that you serve today, and so the baseline as it is

select:  # The vocabulary
  method: vocabx  # vocabx, merges (which llama.cpp reads as well as writes), or a published one
  new_tokens: 40    # cap on all new entries, with any bytes that the base lacks
  subwords: null  # cap on new merges inside words; null lets the criterion decide
  macros: null  # cap on tokens for whole words and phrases; null likewise
  risk_weight: 8.0   # distill: the price of each bit of choice that a token hides
  write_only: auto  # no prompt is read with macros; auto: if distilling
  prune: true  # drop base tokens that save less than their rows cost
  min_records: 16 # a new token must stand in this many distinct fine-tuning records

protect:  # What no new token may hold
  decisions: []      # fields that share no token with their envelope: scores, auto or a list
  copies: true    # copied values keep their split; true: so does quoted prose
  numbers: auto  # numbers keep the base's digits; auto: if either above is on
  system: auto  # the system prompt keeps the base's split; auto: if distilling
  stops: []  # your clients' stop strings, past which no new token may run
  personal: true  # no new token holds part of an e-mail address, a long number or a key
  patterns: []  # nor of a match of these regular expressions

promote:  # The gate of `vocabx promote`
  tolerance: 2.0  # points of quality that may be lost, at the interval's low end
  min_requests: 30  # fewest held-out requests to judge drift or a candidate on


# The rest can wait. Start with sample.finetune_records, finetune.mode and serve.engine.

sample:  # Splitting the logs
  seed: 0  # shuffles and splits the records
  test_share: 0.1  # share of requests held out, unless there is a test file
  validation_share: 0.03 # share of requests held out for tuning
  finetune_records: 1600  # how many training records fine-tuning sees; null for all
  shard_megabytes: 32  # how much text one worker holds at a time

finetune:  # Training both models
  objective: distill # learn the logged answers, or the baseline's own
  mode: full  # full, lora (an adapter and the new rows), or rows alone
  lora_rank: 16  # of that adapter; its alpha is twice that
  epochs: 1  # passes over the fine-tuning records
  batch_size: 8  # records a step
  learning_rate: 0.0005  # peak rate of the body: 5% warm-up, then linear decay
  embedding_rate: 0.0005  # peak rate of the token rows
  new_row_rate: 0.003  # peak rate of the rows of new tokens
  coupled_rows: false  # the new rows share Adam's step sizes, so that a rare token is not pushed down
  frozen_share: 0.4  # share of the layers, from the bottom, that do not train
  row_warmup: 0  # records that the new rows first train on alone, as unlabelled text
  replay_share: 0.0  # so much text again of the base's own writing, so that it forgets less
  row_tokens: 640  # most tokens in one forward pass; a batch's gradients add up over passes
  checkpointing: false  # compute activations again in the backward pass, to save memory
  sharded: auto  # share the layers out over the GPUs; auto: if one is too small
  seed: 0  # orders the records, in the same way for both sides

distill:  # Learning from the baseline, if finetune.objective is distill
  records: 2000  # how many training requests the baseline answers; null for all
  varied_share: 0.1  # as many more with another system prompt, an earlier turn or another topic
  renamed_share: 0.1  # and as many in which words that the answer copies are swapped for new ones
  prefill_share: 0.1  # share of the answers that are learned from part-way through
  label_weight: 0.5  # of the control's own labels beside its answers, unless model.served
  keeps: greedy  # which of its answers to keep where a token hides a choice
  temperature: 2.0  # of both models' chances in the loss; above 1, rare choices teach too
  known_keys: true  # in JSON answers, teach no chance of a key that the baseline has not written
  untie: true  # give the model a head of its own, apart from its embedding
  epochs: 1  # passes over the baseline's answers
  batch_size: 8  # answers a step
  frozen_share: 0.0  # share of the layers that do not train; null for finetune.frozen_share
  learning_rate: 7e-05  # peak rate of the body
  new_row_rate: null  # of the rows of new tokens and first pieces; null by their size
  head_rate: 0.001  # and of those rows in the head, tied or not; null for the same

serve:  # Measuring cost and quality
  engine: transformers  # transformers, llama.cpp, vllm, or openai for servers that you run
  split: test  # the held-out records to predict and measure on
  timed_requests: 50  # requests that cost is measured on; 16 or more for each one at once
  quality_requests: 1414  # requests that quality is measured on
  references: auto  # the logged answers are right ones; auto: unless model.served
  metric: null  # your own score or judge, as module:function; it becomes the main metric
  batch_size: 128 # requests at a time while measuring quality
  max_answer_tokens: null  # cut answers off here; null for 1.25 × the longest logged + 8
  concurrency: 1  # requests under way at once while measuring cost
  prefix_cache: false  # whether the server reuses a prompt's opening; for openai, only a note
  latency_ms: null  # `vocabx run load`: 95% of the answers must come within this
  price_per_hour: 1.0  # what the machine costs, in your currency
  precision: f16  # of llama.cpp's weights, such as f16, q8_0 or q4_k_m
  program: null  # where llama-server or vllm is; null looks on PATH
  arguments: []  # more arguments for that program, such as [--threads, 4]
  adapted_arguments: []  # and for the adapted model's server alone
  control_arguments: []  # and for the control's
  start_seconds: 600  # how long it may take to start
  timeout_seconds: 120  # how long one request to a server may take
  adapted_url: null  # for openai: the adapted model's address
  adapted_model: adapted  # for openai: its name there
  control_url: null  # for openai: the control's address
  control_model: control  # for openai: its name there

prices:  # What a token costs; `vocabx calibrate` fits these
  system: null  # price of a token of the system prompt; null: 0 if serve.prefix_cache, or 1
  user: 1  # price of any other token that the model reads
  answer: 7.4  # price of a token that the model writes
  request: 0  # price of a request apart from its tokens; changes only the prediction
  head_share: null  # the head's share of a written token's cost; null asks the config

mine:  # The kinds of candidate
  words: true  # propose words that the base splits
  lines: true  # propose whole lines
  phrases: true  # propose repeated runs of words
  sentences: true  # propose whole sentences
  structures: true  # propose punctuated runs: JSON, tags, code
  forks: true  # without a teacher, also propose the repeats that begin where answers part ways

estimate:  # What a candidate is expected to gain
  gains: auto  # exact, sample or estimator; auto is exact where that is affordable
  records: null  # size of the sample; null for as many as are affordable
  risk_weight: 0.25  # without a teacher: the price of each bit that a token hides, as counts guess it
  recurrence: true  # text that stopped coming counts for less; turn off if logs are sorted by topic
  turnover: 0.5  # share of the long passages that pruning expects to give way to new ones like them
  novelty: 3  # without a teacher, a phrase's first so many records stand for new ones like it
  min_uses: 4  # without one, how many of a token's records must use it; null: min_records
  reading: true  # with a teacher, what is saved on requests counts too, unless select.write_only
  recut_cost: 0.0  # fragmend: the tokens charged each time that a fragment cuts a base token

probe:  # Asking the model what it rebuilds
  words: 2000  # how many of the commonest split words to probe, if select.method asks
  mapped: auto  # show the row that a state would start; auto: if raw states fail
  depth: null  # probe only so many of the first layers, where most is found; null for all
  layer_step: 1  # 2 probes every second layer, in half the time

resize:  # Starting the new rows
  init: ends     # how the rows of new tokens start
  snippets: 100  # distill: how many stretches of text to show for each new token
  text_tokens: 40000  # distill: the most text to read in all, in base tokens
  row_multiple: 64  # the token tables are padded to a multiple of so many rows
  reduce: earliest  # fragmend: which of a fragment's words it starts from
  untie: false  # give the model a head of its own, also if it learns labels

schedule:  # `vocabx schedule`
  source: null  # where your server writes its logs; new records are copied to corpus.path
  margin: 5.0  # rebuild only if that is predicted to cut today's cost by this percentage

load:  # `vocabx run load`
  concurrencies: [1, 4, 16, 32, 64, 128, 256]  # requests at once, tried until throughput stops growing
  rounds: 10  # of the race between the best levels; each is four times a level's requests
  speculation: null  # server arguments that turn it on; null tries the engine's kinds

inits:  # `vocabx run inits`
  corpus: null  # what to compare the initialisers on; null for corpus.path
  new_tokens: 300  # cap on the new entries of its vocabulary
  train_bytes: 60000  # text that the new rows then train on
  scored_bytes: 40000  # validation text that bits per byte are taken on

evaluate:  # `vocabx run evaluate` and `vocabx run fidelity`
  scored_bytes: 200000  # text of serve.split that bits per byte are taken on
  all_splits: false  # also sum each text's chance over its splits, which takes as long as writing it
  choices: null  # a file of multiple-choice questions, such as SIB-200's or Belebele's
  questions: 1000  # most of them to ask, drawn at random
  varied_requests: 100  # `vocabx run fidelity`: requests of each kind that the logs lack

draft:  # `vocabx run draft`
  greedy_records: 1600  # requests whose greedy answers the proposer learns from
  hot_records: 300  # requests whose sampled answers the selector learns from
  temperature: 1.0  # of those answers
  block: 16  # positions that the proposer takes at once: the newest token, and its guesses
  layers: 2  # of the proposer
  shortlist: 8192  # how many of the answers' commonest tokens it may draft, besides the prompt's
  proposer_steps: 800  # of training
  selector_steps: 200  # of training
  anchors: 64  # blocks a step
  learning_rate: 0.001  # peak rate of both
  seed: 0  # starts their weights, and draws the blocks
  candidates: 64  # tokens that the selector weighs at each position
  width: 12  # most nodes at one depth of the tree
  nodes: 64  # most nodes in the tree
  fit_nodes: true  # time that many and its halves, and take the fastest
  lookup: true  # add continuations from the prompt to the tree
  requests: 50  # held-out requests to measure on

bytes:  # `vocabx run bytes`
  corpus: null  # text in the new language; null for corpus.path
  known_corpus: null  # text in a language that the model knows; needed
  task_corpus: null  # requests and answers for stage C; null skips it
  text_megabytes: 64  # most of each corpus to train on; it is held in memory
  width: 256  # of the patcher, the encoder and the decoder
  layers: 1  # of each of them
  batch_bytes: 4096  # a step, padding included
  max_epochs: 3  # on a small corpus, each stage stops after so many passes
  seed: 0  # starts the weights, and orders the texts
  spelling: true  # patches keep words whole, and the body reads and writes with its own token rows
  patch_length: 9  # bytes for each position of the body, on average
  patcher_steps: 1400  # of training the small byte model that cuts the patches
  fresh_share: 0.1  # of the new text, kept from the patcher for A and B; 0: all read all
  patcher_rate: 0.006  # its peak rate
  a_steps: 60  # of stage A, in which the adapter learns
  new_share: 0.9  # share of them on the new language; 0 is the proposal as written
  warm_start: true  # the encoder and the head start as the patcher's
  token_rows: false  # each byte comes with the row of the longest token that ends at it (Bolmo)
  imitation_steps: 0  # steps before them that imitate the body's early states (Bolmo)
  alignment: 0.0  # weight of the loss to the body's last states, on the known language
  learning_rate: 0.0003  # peak rate of the adapter
  b_steps: 40  # of stage B, in which the body's attention learns
  body_rate: 0.0003  # its peak rate
  c_steps: 200  # of stage C, in which both learn the task
  checkpointing: false  # compute the body's activations again in the backward pass, for memory
  scored_bytes: 40000  # held-out text of each corpus that bits per byte are taken on
