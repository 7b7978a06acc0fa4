name: labeller
description: Labels a text.
model: openai/m
prompt: Label the text.
chunk_records: 1
retries: 0
review_below: null
output_schema: {type: object, properties: {label: {type: string}}, required: [label]}
