name: project-log
description: Turns messy project log entries into records with a date, a category, a summary and an owner.
model: openai/qwen2.5:7b
api_base: http://127.0.0.1:11434/v1
temperature: 0.2
max_tokens: 2048
window: 8192
chunk_records: 12
labels: category
prompt: >-
  You tidy a project team's log. For each entry give its date, a category of one English word for the kind of
  work, a summary of at most eight words, and the given name of the person responsible, as it is written.
input_schema:
  type: object
  properties:
    input: {type: string, minLength: 1}
  required: [input]
output_schema:
  type: object
  properties:
    time: {type: [string, "null"], format: date, description: YYYY-MM-DD}
    category: {type: string, minLength: 1, maxLength: 30}
    summary: {type: string, minLength: 1, maxLength: 120}
    owner: {type: [string, "null"]}
  required: [time, category, summary, owner]
  additionalProperties: false
