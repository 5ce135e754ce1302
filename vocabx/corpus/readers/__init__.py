"""From users' files to conversations.

Most forms need no code: `corpus.prompt_column` and its kin point into any record, as in `event.question`. To know one
without being told, change the step for that layer. Keys are spelled as `source.plain_key` gives them, so `user_id` is
`userid`.

| What is new | Where it goes |
| --- | --- |
| A file format | `containers.rows_of` |
| A JSON value that holds many records | `bundles.BUNDLES` |
| A nested record, such as a tracer's | a function in `traces.TRACES`, and its columns in `traces.is_trace_header` |
| A top-level column's name | `shapes.ASKING`, `shapes.ANSWERING`, `settings` or `users` |
| A vendor's request or response body | the key lists of `envelopes` |
| A role, or a kind of part | `messages.ROLES`, `parts.PART_READERS` |
| A reason not to learn from an answer | `exclusions` |

Then add a record to `FORMS` in tests/corpus/records.py; a test tries it in every container. Until a form is known,
`guard` keeps it from being taught as text.
"""
