# The study behind data/recorded/n8n. Its answers were written elsewhere and imported, so it names no provider.
name: Do examples help a large model write n8n workflows?
kind: workflow
platform: n8n
about: >-
  The answers were written by a large model that saw only each arm's prompt and the requests. They are first attempts,
  unchecked and unedited. It answered 20 or 40 tasks in one context, and never the same task twice in one, so its
  earlier answers could serve it as examples. The same family of model wrote the tasks, their tests and the prompt,
  which probably makes them easier for it.
cases: cases.jsonl
prompt: prompt.md
repeats: 2
require: {executable: 0.9}
margin: 0.05
arms:
  no-example: &model {model: a large model, examples: none}
  simple-example: {<<: *model, examples: simple}
  complex-example: {<<: *model, examples: complex}
