# The node types of the Chat2Workflow benchmark, which converts them to Dify's.
# A selector is [variable, node id].
name: Chat2Workflow
dialect: chat2workflow

# Dify ignores keys that it does not know.
severity: {unknown-parameter: warning}

operators:
  "=": {means: equal, types: [number]}
  "≠": {means: not_equal, types: [number]}
  ">": {means: greater, types: [number]}
  "≥": {means: at_least, types: [number]}
  "<": {means: less, types: [number]}
  "≤": {means: at_most, types: [number]}
  is: {means: equal, types: [string, boolean]}
  is not: {means: not_equal, types: [string, boolean]}
  contains: {means: contains, types: [string, array]}
  not contains: {means: not_contains, types: [string, array]}
  start with: {means: starts_with, types: [string]}
  end with: {means: ends_with, types: [string]}
  in: {means: in, types: [string]}
  not in: {means: not_in, types: [string]}
  all of: {means: contains, types: [array]}
  empty: {means: empty}
  not empty: {means: not_empty}
  exists: {means: not_empty}
  not exists: {means: empty}

nodes:
  start:
    params:
      variables:
        schema:
          type: array
          items:
            type: array
            minItems: 2
            maxItems: 2
            prefixItems: [{type: string}, {enum: [string, number, boolean, file, "array[file]"]}]
    effect: {action: receive}
  end:
    params:
      outputs:
        schema:
          type: array
          minItems: 1
          items: &binding
            type: array
            minItems: 2
            maxItems: 2
            prefixItems:
              - {type: string}
              - &selector {type: array, minItems: 2, maxItems: 2, items: {type: string}}
    effect: {action: end}
  llm:
    params:
      system: {type: string, required: false}
      user: {type: string}
    outputs: {text: string}
    effect: {action: generate}
  question-classifier:
    params:
      query_variable_selector: {schema: *selector, selects: [string]}
      classes: {schema: {type: array, minItems: 2, items: {type: string}}}
    outputs: {class_name: string}
    effect: {action: condition}
  code:
    params:
      variables: &bindings {schema: {type: array, items: *binding}}
      outputs:
        schema:
          type: array
          items:
            type: array
            minItems: 2
            maxItems: 2
            prefixItems:
              - {type: string}
              - enum: [string, number, boolean, object, "array[string]", "array[number]", "array[boolean]", "array[object]"]
      code: {type: string}
  document-extractor:
    params:
      variable_selector: {schema: *selector, selects: [file, "array[file]"]}
    outputs: {text: string}
  http-request:
    params:
      url: {schema: *selector, selects: [any]}
    outputs: {body: string, status_code: number, headers: object, files: "array[file]"}
  if-else:
    params:
      cases:
        schema:
          type: array
          minItems: 1
          items:
            type: array
            minItems: 2
            maxItems: 2
            prefixItems:
              - {enum: [and, or, null, "null"]}
              - type: array
                items:
                  type: array
                  minItems: 2
                  maxItems: 3
                  prefixItems: [*selector, {type: string}, {if: {type: [array, boolean, "null"]}, else: {type: string}}]
    effect: {action: condition}
  list-operator:
    params:
      variable: {schema: *selector, selects: [array]}
      operator:
        schema:
          type: array
          minItems: 2
          maxItems: 3
          prefixItems: [{enum: [extract_by, limit, order_by, filter_by]}]
    outputs: {result: array, first_record: any, last_record: any}
  parameter-extractor:
    params:
      query: {schema: *selector, selects: [any]}
      parameters:
        schema:
          type: array
          minItems: 1
          items:
            type: array
            minItems: 3
            maxItems: 3
            prefixItems:
              - {type: string}
              - {type: string}
              - enum: [string, number, boolean, "array[string]", "array[number]", "array[boolean]", "array[object]"]
      instruction: {type: string}
    outputs: {__is_success: number, __reason: string}
  template-transform:
    params:
      variables: *bindings
      template: {type: string}
    outputs: {output: string}
  variable-aggregator:
    params:
      variables: {schema: {type: array, minItems: 1, items: *selector}}
    outputs: {output: any}
  iteration:
    params:
      iterator_selector: {schema: *selector, selects: [array]}
      output_selector: {schema: *selector, selects: [any]}
    outputs: {output: array, item: any, index: number}
    effect: {action: loop}
  iteration-start: {}

  tts:
    params: {text: {type: string}}
    outputs: &tool {text: string, files: "array[file]", json: "array[object]"}
    makes: wav
  text2image:
    params: {prompt: {type: string}}
    outputs: *tool
    makes: png
  mermaid-converter:
    params: {mermaid_code: {type: string}}
    outputs: *tool
    makes: png
  markdown-exporter:
    params:
      target_type: {enum: [docx, pptx, pdf, png, html, md]}
      md_text: {type: string}
    outputs: *tool
    makes: target_type
  google-search:
    params: {query: {type: string}}
    outputs: *tool
  echarts:
    params:
      chart_type: {enum: [line, pie, bar]}
      chart_title: {type: string}
      data: {type: string, selects: [string, number]}
      x_axisORcategories: {type: string}
    outputs: *tool
