# The reference platform. Copy this file to describe your own: docs/platforms.md explains each key.
name: Reference platform

notes:
  - A workflow has exactly one trigger. A node runs once, after the nodes that lead to it, if at least one edge into it was taken. Edges that leave the same branch all run.
  - '"{{node_id.field}}" reads an output of an earlier node, and "{{node_id.first.email}}" reads inside one. It holds no expression. Alone in a string it keeps its type; within text it becomes text.'
  - Field types are string, number, boolean, date (YYYY-MM-DD), array and object. Write numbers and booleans without quotes. Text must be converted before it is compared with or stored as a number.
  - A node marked * can fail. Its "error" branch then runs in place of its other edges, and {{node_id.error}} holds the reason.

operators:
  "==": {means: equal, types: [string, number, boolean, date]}
  "!=": {means: not_equal, types: [string, number, boolean, date]}
  ">": {means: greater, types: [number, date]}
  ">=": {means: at_least, types: [number, date]}
  "<": {means: less, types: [number, date]}
  "<=": {means: at_most, types: [number, date]}
  contains: {means: contains, types: [string, array]}
  not_contains: {means: not_contains, types: [string, array]}
  in: {means: in, types: [string, number, date]}
  not_in: {means: not_in, types: [string, number, date]}
  empty: {means: empty}
  not_empty: {means: not_empty}

nodes:
  schedule:
    about: trigger
    params:
      cron: {type: cron}
      timezone: {type: timezone, default: UTC}
    outputs: {today: date}
    effect: {action: schedule}
  webhook:
    about: trigger
    params:
      path: {type: string}
      fields: {type: fields, default: {}}
    effect: {action: receive, service: webhook, target: path}
  form:
    about: trigger
    params:
      name: {type: string}
      fields: {type: fields, default: {}}
    effect: {action: receive, service: form, target: name}

  db_read:
    about: rows whose columns equal those in where; first is null if there are none
    params:
      table: {type: string}
      where: &filter {type: object, required: false}
    outputs: &rows {rows: array, first: object, count: number}
    can_fail: true
    effect: {action: read, service: database, target: table}
  db_write:
    about: update, upsert and delete need where; upsert updates the match or else inserts
    params:
      table: {type: string}
      mode: &mode {enum: [insert, update, upsert, delete], default: insert}
      values: &values {type: object, required: {mode: [insert, update, upsert]}}
      where: &match {type: object, required: {mode: [update, upsert, delete]}}
    outputs: &written {count: number}
    can_fail: true
    effect: {action: write, service: database, target: table}
  sheet_read:
    about: spreadsheet, like db_read
    params: {sheet: {type: string}, where: *filter}
    outputs: *rows
    can_fail: true
    effect: {action: read, service: sheet, target: sheet}
  sheet_write:
    about: like db_write
    params: {sheet: {type: string}, mode: *mode, values: *values, where: *match}
    outputs: *written
    can_fail: true
    effect: {action: write, service: sheet, target: sheet}
  crm_read:
    about: like db_read
    params:
      object: &crm_object {enum: [contact, company, lead, deal]}
      where: *filter
    outputs: *rows
    can_fail: true
    effect: {action: read, service: crm, target: object}
  crm_write:
    about: like db_write
    params: {object: *crm_object, mode: *mode, values: *values, where: *match}
    outputs: *written
    can_fail: true
    effect: {action: write, service: crm, target: object}
  http_read:
    about: GET; body is the JSON reply; an error status fails the node
    params:
      url: {type: string}
    outputs: {body: any}
    can_fail: true
    effect: {action: fetch, service: http, target: url}
  http_write:
    params:
      method: {enum: [POST, PUT, PATCH, DELETE], default: POST}
      url: {type: string}
      body: {type: object, required: false}
    outputs: {body: any}
    can_fail: true
    effect: {action: send, service: http, target: url, values: body}

  map:
    about: builds a record; outputs each key of values
    params:
      values: {type: object}
    effect: {action: map}
  convert:
    params:
      value: {type: any}
      to: {enum: [string, number, boolean]}
    outputs: {value: any}
    can_fail: true
    effect: {action: convert}
  calculate:
    params:
      left: {type: number}
      op: {enum: ["+", "-", "*", "/"]}
      right: {type: number}
    outputs: {value: number}
    can_fail: true
    effect: {action: calculate}
  condition:
    params:
      rules: {type: rules}
      match: {enum: [all, any], required: false, default: all}
    branches: ["true", "false"]
    effect: {action: condition}
  loop:
    about: what follows "each" runs for every item and needs no edge back; "done" runs once afterwards
    params:
      items: {type: array}
    outputs: {item: any, index: number}
    branches: [each, done]
    effect: {action: loop}
  approval:
    about: asks one person and waits
    params:
      approver: {type: string}
      subject: {type: string}
    outputs: {approved: boolean, comment: string}
    branches: [approved, rejected]
    effect: {action: approve, service: approval, target: approver, text: [subject]}
  llm:
    about: sees only its prompt. text is free wording, or exactly one of choices; to classify use choices, and to extract values use fields
    params:
      prompt: {type: string}
      choices: {type: array, required: false}
      fields: {type: fields, required: false}
    outputs: {text: string}
    can_fail: true
    effect: {action: generate, service: llm}

  message:
    about: chat message to a channel or person
    params:
      to: &recipients {type: [string, array]}
      text: {type: string}
    can_fail: true
    effect: {action: send, service: message, target: to, text: [text]}
  email:
    params:
      to: *recipients
      subject: {type: string}
      body: {type: string}
    can_fail: true
    effect: {action: send, service: email, target: to, text: [subject, body]}
  ticket:
    params:
      queue: {type: string}
      title: {type: string}
      description: {type: string, required: false}
      priority: {enum: [low, normal, high, urgent], required: false, default: normal}
    outputs: {id: string}
    can_fail: true
    effect: {action: send, service: ticket, target: queue, text: [title, description]}
  end:
    about: closes a branch that has nothing to do
    effect: {action: end}

examples:
  simple:
    request: When the form "Lost badge" is submitted (employee, floor as a number), tell "#reception" who lost a badge.
    workflow:
      nodes:
        - {id: badge_form, type: form, params: {name: Lost badge, fields: {employee: string, floor: number}}}
        - {id: tell_reception, type: message, params: {to: "#reception", text: "{{badge_form.employee}} lost a badge."}}
      edges:
        - {from: badge_form, to: tell_reception}
  medium:
    request: >-
      Every day at 06:15 Oslo time, go through the rows of the table "beehives" (hive, weight_kg).
      For each hive lighter than 18 kg, e-mail keeper@apiary.example its name.
    workflow:
      nodes:
        - {id: every_morning, type: schedule, params: {cron: 15 6 * * *, timezone: Europe/Oslo}}
        - {id: read_hives, type: db_read, params: {table: beehives}}
        - {id: each_hive, type: loop, params: {items: "{{read_hives.rows}}"}}
        - {id: is_light, type: condition, params: {rules: [{left: "{{each_hive.item.weight_kg}}", op: "<", right: 18}]}}
        - {id: mail_keeper, type: email, params: {to: keeper@apiary.example, subject: Light hive, body: "Feed {{each_hive.item.hive}}."}}
        - {id: hive_is_fine, type: end, params: {}}
      edges:
        - {from: every_morning, to: read_hives}
        - {from: read_hives, to: each_hive}
        - {from: each_hive, to: is_light, branch: each}
        - {from: is_light, to: mail_keeper, branch: "true"}
        - {from: is_light, to: hive_is_fine, branch: "false"}
  complex:
    request: >-
      The webhook /telescope/booking receives observer (an e-mail address), dome, and hours as text.
      Read https://sky.example/tonight, which gives cloud_pct; if that fails, open a high ticket in the queue "Observatory" and stop.
      If cloud_pct is 70 or more, e-mail the observer that the night is cancelled.
      Otherwise a booking of more than 4 hours in the dome "north" needs the approval of director@sky.example; e-mail the observer a refusal.
      Add every other booking, and approved ones, to the sheet "Nights" with who (observer), dome and hours (a number).
    workflow:
      nodes:
        - {id: booking, type: webhook, params: {path: /telescope/booking, fields: {observer: string, dome: string, hours: string}}}
        - {id: get_forecast, type: http_read, params: {url: "https://sky.example/tonight"}}
        - {id: report_outage, type: ticket, params: {queue: Observatory, title: "No forecast: {{get_forecast.error}}", priority: high}}
        - {id: is_cloudy, type: condition, params: {rules: [{left: "{{get_forecast.body.cloud_pct}}", op: ">=", right: 70}]}}
        - {id: mail_cancelled, type: email, params: {to: "{{booking.observer}}", subject: Cancelled, body: Too cloudy tonight.}}
        - {id: hours_number, type: convert, params: {value: "{{booking.hours}}", to: number}}
        - id: needs_director
          type: condition
          params:
            rules: [{left: "{{hours_number.value}}", op: ">", right: 4}, {left: "{{booking.dome}}", op: "==", right: north}]
            match: all
        - {id: ask_director, type: approval, params: {approver: director@sky.example, subject: "Long booking by {{booking.observer}}"}}
        - {id: mail_refused, type: email, params: {to: "{{booking.observer}}", subject: Refused, body: "{{ask_director.comment}}"}}
        - id: log_night
          type: sheet_write
          params: {sheet: Nights, mode: insert, values: {who: "{{booking.observer}}", dome: "{{booking.dome}}", hours: "{{hours_number.value}}"}}
      edges:
        - {from: booking, to: get_forecast}
        - {from: get_forecast, to: report_outage, branch: error}
        - {from: get_forecast, to: is_cloudy}
        - {from: is_cloudy, to: mail_cancelled, branch: "true"}
        - {from: is_cloudy, to: hours_number, branch: "false"}
        - {from: hours_number, to: needs_director}
        - {from: needs_director, to: ask_director, branch: "true"}
        - {from: needs_director, to: log_night, branch: "false"}
        - {from: ask_director, to: log_night, branch: approved}
        - {from: ask_director, to: mail_refused, branch: rejected}
