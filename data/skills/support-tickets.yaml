name: support-tickets
description: Sorts an online shop's support tickets by category and urgency, with a summary and the order id.
model: openai/qwen2.5:7b
api_base: http://127.0.0.1:11434/v1
repairs: 2
max_tokens: 1024
chunk_records: 5
prompt: You sort the support tickets of an online shop.
output_schema:
  type: object
  properties:
    category: {enum: [refund, delivery, product_fault, billing, account, other]}
    urgency: {enum: [low, medium, high]}
    summary: {type: string, minLength: 5, maxLength: 80}
    order_id: {type: [string, "null"], pattern: "^ORD-[0-9]{6}$"}
  required: [category, urgency, summary, order_id]
  additionalProperties: false
