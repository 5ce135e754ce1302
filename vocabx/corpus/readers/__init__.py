"""From users' files to conversations.

Each step knows one layer, so a new form of log is a change to one table:

| What is new | Where it goes |
| --- | --- |
| A file format | `containers.rows_of` |
| A JSON value that holds many records | `bundles.BUNDLES` |
| A tracer's or gateway's record | a function in `traces.TRACES`, which points at the request and the response |
| A column's name | `shapes.ASKING`, `shapes.ANSWERING`, `settings` or `users` |
| A vendor's request or response body | the key lists of `envelopes` |
| A role, or a kind of part | `messages.ROLES`, `parts.PART_READERS` |
| A reason not to learn from an answer | `exclusions` |

Then add a record to `FORMS` in tests/corpus/test_forms.py, which tries it in every container. Until a form is known,
`guard` keeps it from being taught as text.
"""
