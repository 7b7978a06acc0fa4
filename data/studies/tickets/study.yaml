# What each layer of defence adds, and what it hides. Replace the model with your own.
name: tickets
kind: extraction
about: The tickets and their labels are model-written.
cases: cases.csv
prompt: prompt.md
schema: schema.json
concurrency: 4
arms:
  plain: &plain {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  constrained: {<<: *plain, constrained: true}
  repair-placeholders: {<<: *plain, repairs: 2, repair_example: placeholders}
  repair-grounded: {<<: *plain, repairs: 2}
  repair-grounded-priorities: {<<: *plain, repairs: 2, schema: schema-with-priorities.json}
