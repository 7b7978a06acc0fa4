# n8n's node types. An export leaves out parameters that have their default, so few are required.
name: n8n
dialect: n8n

format: |-
  Answer with one JSON object, an n8n export:
  {"nodes": [{"name": "...", "type": "...", "typeVersion": 1, "position": [0, 0], "parameters": {...}}], "connections": {"source name": {"main": [[{"node": "target name", "type": "main", "index": 0}]]}}, "settings": {"executionOrder": "v1"}}

notes:
  - n8n's other built-in node types may be used too.
  - main holds one list for each output of the source. index is the input of the target.
  - "A value that starts with = is evaluated inside {{ }}: ={{ $json.field }} reads the node before, and ={{ $('Name').item.json.field }} an earlier one."
  - A model, memory or tool points into its parent with ai_languageModel, ai_memory or ai_tool in place of main.
  - onError, retryOnFail and disabled stand beside parameters.

nodes:
  n8n-nodes-base.manualTrigger: &trigger {about: typeVersion 1., effect: {action: receive}}
  n8n-nodes-base.scheduleTrigger:
    <<: *trigger
    params: {rule: {required: false, about: "{interval: [{field: cronExpression, expression}]}"}}
  n8n-nodes-base.webhook:
    <<: *trigger
    about: typeVersion 2.
    params:
      path: &text {type: string, required: false}
      httpMethod: *text
      responseMode: {enum: [onReceived, lastNode, responseNode], required: false}
  n8n-nodes-base.respondToWebhook: {about: typeVersion 1.1., params: {respondWith: *text, responseBody: *text}}
  n8n-nodes-base.httpRequest: {about: typeVersion 4.2., params: {url: {type: string}, method: *text}}
  n8n-nodes-base.set:
    about: typeVersion 3.4.
    params: {assignments: {required: false, about: "{assignments: [{name, type, value}]}"}}
  n8n-nodes-base.if:
    about: typeVersion 2.2. Output 0 is true, and 1 is false.
    params:
      conditions:
        required: false
        about: "{combinator: and|or, conditions: [{leftValue, rightValue, operator: {type: string|number|boolean, operation: equals|notEquals|contains|gt|gte|lt|lte|true|false}}]}"
  n8n-nodes-base.filter: {about: typeVersion 2.2., params: {conditions: {required: false, about: as for if}}}
  n8n-nodes-base.switch:
    about: typeVersion 3.2. It has one output for each rule.
    params: {rules: {required: false, about: "{values: [{conditions as for if}]}"}}
  n8n-nodes-base.merge: {about: typeVersion 3. It has the inputs 0 and 1., params: {mode: *text}}
  n8n-nodes-base.splitInBatches:
    about: typeVersion 3. Output 0 is done. Output 1 is the loop, whose last node leads back here.
    params: {batchSize: {type: number, required: false}}
  n8n-nodes-base.code: {about: typeVersion 2., params: {jsCode: *text}}
  "@n8n/n8n-nodes-langchain.agent": &asks
    about: typeVersion 1.7.
    params: {promptType: {enum: [define, auto], required: false}, text: *text}
    needs: [ai_languageModel]
  "@n8n/n8n-nodes-langchain.chainLlm": *asks
  "@n8n/n8n-nodes-langchain.lmChatOpenAi": {about: typeVersion 1. A language model., params: {model: *text}}
  "@n8n/n8n-nodes-langchain.agentTool": &with_model {needs: [ai_languageModel]}
  "@n8n/n8n-nodes-langchain.chainSummarization": *with_model
  "@n8n/n8n-nodes-langchain.sentimentAnalysis": *with_model
  "@n8n/n8n-nodes-langchain.informationExtractor": *with_model
  "@n8n/n8n-nodes-langchain.textClassifier": *with_model
  "@n8n/n8n-nodes-langchain.chainRetrievalQa": &with_retriever {needs: [ai_languageModel, ai_retriever]}
  "@n8n/n8n-nodes-langchain.retrieverMultiQuery": *with_retriever
  "@n8n/n8n-nodes-langchain.retrieverContextualCompression": *with_retriever
  "@n8n/n8n-nodes-langchain.retrieverVectorStore": {needs: [ai_vectorStore]}
  "@n8n/n8n-nodes-langchain.toolVectorStore": {needs: [ai_vectorStore, ai_languageModel]}
  "@n8n/n8n-nodes-langchain.outputParserAutofixing": {needs: [ai_languageModel, ai_outputParser]}
  "@n8n/n8n-nodes-langchain.memoryManager": {needs: [ai_memory]}

examples:
  simple:
    request: Every morning at eight, fetch https://status.example/health.
    workflow:
      nodes:
        - name: Every morning
          type: n8n-nodes-base.scheduleTrigger
          typeVersion: 1
          position: [0, 0]
          parameters: {rule: {interval: [{field: cronExpression, expression: 0 8 * * *}]}}
        - name: Fetch health
          type: n8n-nodes-base.httpRequest
          typeVersion: 4.2
          position: [200, 0]
          parameters: {url: "https://status.example/health"}
      connections:
        Every morning: {main: [[{node: Fetch health, type: main, index: 0}]]}
      settings: {executionOrder: v1}
  medium:
    request: |-
      Every day at 06:15 Oslo time, go through the rows of the table "beehives" (hive, weight_kg). For each hive
      lighter than 18 kg, e-mail keeper@apiary.example its name.

      Resources:
      - Postgres table beehives (hive text, weight_kg double precision)
    workflow:
      nodes:
        - {name: Every morning, type: n8n-nodes-base.scheduleTrigger, typeVersion: 1.2, position: [0, 0], parameters: {rule: {
                interval: [{field: days, triggerAtHour: 6, triggerAtMinute: 15}]}}}
        - {name: Read hives, type: n8n-nodes-base.postgres, typeVersion: 2.6, position: [240, 0], parameters: {operation: select,
              schema: {__rl: true, mode: name, value: public}, table: {__rl: true, mode: name, value: beehives}, returnAll: true,
              where: {values: []}, options: {}}}
        - {name: 'Is light?', type: n8n-nodes-base.filter, typeVersion: 2.2, position: [480, 0], parameters: {conditions: {
                options: {caseSensitive: true, leftValue: '', typeValidation: strict, version: 2}, combinator: and, conditions: [
                  {leftValue: '={{ $json.weight_kg }}', rightValue: 18, operator: {type: number, operation: lt}}]}, options: {}}}
        - {name: Mail keeper, type: n8n-nodes-base.gmail, typeVersion: 2.1, position: [720, 0], parameters: {sendTo: keeper@apiary.example,
              subject: Light hive, emailType: text, message: '=Feed {{ $json.hive }}.', options: {}}}
      connections:
        Every morning: {main: [[{node: Read hives, type: main, index: 0}]]}
        Read hives: {main: [[{node: 'Is light?', type: main, index: 0}]]}
        Is light?: {main: [[{node: Mail keeper, type: main, index: 0}]]}
      settings: {executionOrder: v1, timezone: Europe/Oslo}
  complex:
    request: |-
      The webhook /telescope/booking receives observer (an e-mail address), dome, and hours as text. Read
      https://sky.example/tonight, which gives cloud_pct; if that fails, open a high ticket in the queue "Observatory"
      and stop. If cloud_pct is 70 or more, e-mail the observer that the night is cancelled. Otherwise a booking of
      more than 4 hours in the dome "north" needs the approval of director@sky.example; e-mail the observer a refusal.
      Add every other booking, and approved ones, to the sheet "Nights" with who (observer), dome and hours (a
      number).

      Resources:
      - Sheet "Nights", with the columns who, dome, hours
      - Jira projects: "Observatory" has the id 10110
    workflow:
      nodes:
        - {name: Booking, type: n8n-nodes-base.webhook, typeVersion: 2, position: [0, 0], parameters: {httpMethod: POST, path: telescope/booking,
              options: {}}}
        - {name: Get forecast, type: n8n-nodes-base.httpRequest, typeVersion: 4.2, position: [240, 0], parameters: {url: 'https://sky.example/tonight',
              options: {}}, onError: continueErrorOutput}
        - {name: Report outage, type: n8n-nodes-base.jira, typeVersion: 1, position: [480, 200], parameters: {project: {__rl: true,
                mode: id, value: '10110'}, issueType: {__rl: true, mode: id, value: '10001'}, summary: '=No forecast: {{ $json.error.message
                }}', additionalFields: {priority: {__rl: true, mode: id, value: '2'}}}}
        - {name: 'Is cloudy?', type: n8n-nodes-base.if, typeVersion: 2.2, position: [480, 0], parameters: {conditions: {options: {
                  caseSensitive: true, leftValue: '', typeValidation: strict, version: 2}, combinator: and, conditions: [{leftValue: '={{
                      $json.cloud_pct }}', rightValue: 70, operator: {type: number, operation: gte}}]}, options: {}}}
        - {name: Mail cancelled, type: n8n-nodes-base.gmail, typeVersion: 2.1, position: [720, 0], parameters: {sendTo: '={{
                $(''Booking'').first().json.body.observer }}', subject: Cancelled, emailType: text, message: Too cloudy tonight.,
              options: {}}}
        - {name: Hours number, type: n8n-nodes-base.set, typeVersion: 3.4, position: [720, 200], parameters: {assignments: {
                assignments: [{name: hours, type: number, value: '={{ Number($(''Booking'').first().json.body.hours) }}'}]},
              options: {}}}
        - {name: 'Needs director?', type: n8n-nodes-base.if, typeVersion: 2.2, position: [960, 200], parameters: {conditions: {
                options: {caseSensitive: true, leftValue: '', typeValidation: strict, version: 2}, combinator: and, conditions: [
                  {leftValue: '={{ $json.hours }}', rightValue: 4, operator: {type: number, operation: gt}}, {leftValue: '={{
                      $(''Booking'').first().json.body.dome }}', rightValue: north, operator: {type: string, operation: equals}}]},
              options: {}}}
        - {name: Ask director, type: n8n-nodes-base.gmail, typeVersion: 2.1, position: [1200, 200], parameters: {operation: sendAndWait,
              sendTo: director@sky.example, subject: Approval needed, message: '=Long booking by {{ $(''Booking'').first().json.body.observer
                }}', responseType: customForm, formFields: {values: [{fieldLabel: Decision, fieldType: dropdown, fieldOptions: {
                      values: [{option: Approve}, {option: Reject}]}, requiredField: true}, {fieldLabel: Comment, fieldType: textarea}]},
              options: {}}}
        - {name: 'Director approved?', type: n8n-nodes-base.if, typeVersion: 2.2, position: [1440, 200], parameters: {conditions: {
                options: {caseSensitive: true, leftValue: '', typeValidation: strict, version: 2}, combinator: and, conditions: [
                  {leftValue: '={{ $json.data.Decision }}', rightValue: Approve, operator: {type: string, operation: equals}}]},
              options: {}}}
        - {name: Mail refused, type: n8n-nodes-base.gmail, typeVersion: 2.1, position: [1680, 400], parameters: {sendTo: '={{
                $(''Booking'').first().json.body.observer }}', subject: Refused, emailType: text, message: '={{ $json.data.Comment
                }}', options: {}}}
        - {name: Log night, type: n8n-nodes-base.googleSheets, typeVersion: 4.7, position: [1680, 200], parameters: {operation: append,
              documentId: {__rl: true, mode: id, value: 1TeamWorkbook}, sheetName: {__rl: true, mode: name, value: Nights},
              columns: {mappingMode: defineBelow, value: {who: '={{ $(''Booking'').first().json.body.observer }}', dome: '={{
                    $(''Booking'').first().json.body.dome }}', hours: '={{ $(''Hours number'').first().json.hours }}'}, matchingColumns: [],
                schema: [{id: who, displayName: who, type: string, canBeUsedToMatch: true}, {id: dome, displayName: dome, type: string,
                    canBeUsedToMatch: true}, {id: hours, displayName: hours, type: string, canBeUsedToMatch: true}]}, options: {}}}
      connections:
        Ask director: {main: [[{node: 'Director approved?', type: main, index: 0}]]}
        Booking: {main: [[{node: Get forecast, type: main, index: 0}]]}
        Get forecast: {main: [[{node: 'Is cloudy?', type: main, index: 0}], [{node: Report outage, type: main, index: 0}]]}
        Is cloudy?: {main: [[{node: Mail cancelled, type: main, index: 0}], [{node: Hours number, type: main, index: 0}]]}
        Hours number: {main: [[{node: 'Needs director?', type: main, index: 0}]]}
        Needs director?: {main: [[{node: Ask director, type: main, index: 0}], [{node: Log night, type: main, index: 0}]]}
        Director approved?: {main: [[{node: Log night, type: main, index: 0}], [{node: Mail refused, type: main, index: 0}]]}
      settings: {executionOrder: v1}

# The names of the built-in node types, in release 2.41 of both packages.
packages:
  n8n-nodes-base: >-
    Brandfetch actionNetwork activeCampaign activeCampaignTrigger acuitySchedulingTrigger adalo affinity
    affinityTrigger aggregate agileCrm aiTransform airtable airtableTrigger airtop amqp amqpTrigger apiTemplateIo
    asana asanaTrigger autopilot autopilotTrigger awsCertificateManager awsCognito awsComprehend awsDynamoDb awsElb
    awsIam awsLambda awsRekognition awsS3 awsSes awsSns awsSnsTrigger awsSqs awsTextract awsTranscribe azureCosmosDb
    azureStorage bambooHr bannerbear baserow beeminder bitbucketTrigger bitly bitwarden box boxTrigger bubble
    calTrigger calendlyTrigger chargebee chargebeeTrigger circleCi ciscoWebex ciscoWebexTrigger citrixAdc clearbit
    clickUp clickUpTrigger clockify clockifyTrigger cloudflare cockpit coda code coinGecko compareDatasets
    compression confluence contentful convertKit convertKitTrigger convertToFile copper copperTrigger cortex crateDb
    cron crypto currents currentsTrigger customerIo customerIoTrigger dataTable databricks databricksTrigger
    dateTime debugHelper deepL demio dhl discord discourse disqus drift dropbox dropcontact dynamicCredentialCheck
    e2eTest e2eTestPollingTrigger editImage egoi elasticSecurity elasticsearch emailReadImap emailSend emelia
    emeliaTrigger erpNext errorTrigger evaluation evaluationTrigger eventbriteTrigger executeCommand executeWorkflow
    executeWorkflowTrigger executionData extractFromFile facebookGraphApi facebookLeadAdsTrigger facebookTrigger
    figmaTrigger filemaker filter flow flowTrigger form formIoTrigger formTrigger formstackTrigger freshdesk
    freshservice freshworksCrm ftp function functionItem gSuiteAdmin getResponse getResponseTrigger ghost git github
    githubTrigger gitlab gitlabTrigger gmail gmailTrigger goToWebinar gong googleAds googleAnalytics googleBigQuery
    googleBooks googleBusinessProfile googleBusinessProfileTrigger googleCalendar googleCalendarTrigger googleChat
    googleCloudNaturalLanguage googleCloudStorage googleContacts googleDocs googleDrive googleDriveTrigger
    googleFirebaseCloudFirestore googleFirebaseRealtimeDatabase googlePerspective googleSheets googleSheetsTrigger
    googleSlides googleTasks googleTranslate gotify grafana graphql grist gumroadTrigger hackerNews haloPSA harvest
    helpScout helpScoutTrigger highLevel homeAssistant html htmlExtract httpRequest hubspot hubspotTrigger
    humanticAi hunter iCal if intercom interval invoiceNinja invoiceNinjaTrigger itemLists iterable jenkins jinaAi
    jira jiraTrigger jotFormTrigger jwt kafka kafkaTrigger keap keapTrigger koBoToolbox koBoToolboxTrigger ldap
    lemlist lemlistTrigger limit line linear linearTrigger lingvaNex linkedIn localFileTrigger loneScale
    loneScaleTrigger magento2 mailcheck mailchimp mailchimpTrigger mailerLite mailerLiteTrigger mailgun mailjet
    mailjetTrigger mandrill manualTrigger markdown marketstack matrix mattermost mautic mauticTrigger medium merge
    messageAnAgent messageBird metabase microsoftDataverse microsoftDynamicsCrm microsoftEntra microsoftExcel
    microsoftExcelSharePoint microsoftGraphSecurity microsoftOneDrive microsoftOneDriveTrigger microsoftOutlook
    microsoftOutlookTrigger microsoftSharePoint microsoftSql microsoftTeams microsoftTeamsTrigger microsoftToDo
    mindee misp mistralAi mocean mondayCom mongoDb monicaCrm moveBinaryData mqtt mqttTrigger msg91 mySql n8n
    n8nTrainingCustomerDatastore n8nTrainingCustomerMessenger n8nTrigger nasa netlify netlifyTrigger nextCloud noOp
    nocoDb notion notionTrigger npm odoo okta oneSimpleApi onfleet onfleetTrigger openAi openThesaurus
    openWeatherMap oracleDatabase orbit oura paddle pagerDuty payPal payPalTrigger peekalink perplexity
    phantombuster philipsHue pipedrive pipedriveTrigger plivo postBin postHog postgres postgresTrigger
    postmarkTrigger profitWell pushbullet pushcut pushcutTrigger pushover questDb quickChart quickbase quickbooks
    rabbitmq rabbitmqTrigger raindrop readBinaryFile readBinaryFiles readPDF readWriteFile reddit redis redisTrigger
    removeDuplicates renameKeys respondToWebhook rocketchat rssFeedRead rssFeedReadTrigger rundeck s3 salesforce
    salesforceTrigger salesmate scheduleTrigger seaTable seaTableTrigger securityScorecard segment sendGrid
    sendInBlue sendInBlueTrigger sendy sentryIo serviceNow set shopify shopifyTrigger signl4 simulate
    simulateTrigger slack slackTrigger sms77 snowflake sort splitInBatches splitOut splunk spotify spreadsheetFile
    sseTrigger ssh stackby start stickyNote stopAndError storyblok strapi strava stravaTrigger stripe stripeTrigger
    summarize supabase surveyMonkeyTrigger switch syncroMsp taiga taigaTrigger tapfiliate telegram telegramTrigger
    theHive theHiveProject theHiveProjectTrigger theHiveTrigger timeSaved timescaleDb todoist togglTrigger totp
    travisCi trello trelloTrigger twake twilio twilioTrigger twist twitter typeformTrigger unleashedSoftware uplead
    uproc uptimeRobot urlScanIo venafiTlsProtectCloud venafiTlsProtectCloudTrigger venafiTlsProtectDatacenter vero
    vonage wait webflow webflowTrigger webhook wekan whatsApp whatsAppTrigger wise wiseTrigger wooCommerce
    wooCommerceTrigger wordpress workableTrigger workflowTrigger writeBinaryFile wufooTrigger xero xml youTube
    yourls zammad zendesk zendeskTrigger zohoCrm zoom zulip
  "@n8n/n8n-nodes-langchain": >-
    agent agentTool alibabaCloud anthropic chainLlm chainRetrievalQa chainSummarization chat
    chatHubVectorStorePGVector chatHubVectorStorePinecone chatHubVectorStoreQdrant chatTrigger code
    documentBinaryInputLoader documentDefaultDataLoader documentGithubLoader documentJsonInputLoader
    embeddingsAwsBedrock embeddingsAzureOpenAi embeddingsCohere embeddingsDatabricks embeddingsGoogleGemini
    embeddingsGoogleVertex embeddingsHuggingFaceInference embeddingsLemonade embeddingsMistralCloud embeddingsNvidia
    embeddingsOllama embeddingsOpenAi embeddingsOracleDb googleGemini guardrails informationExtractor
    lmChatAlibabaCloud lmChatAnthropic lmChatAwsBedrock lmChatAzureOpenAi lmChatCohere lmChatDatabricks
    lmChatDeepSeek lmChatGoogleGemini lmChatGoogleVertex lmChatGroq lmChatLemonade lmChatMinimax lmChatMistralCloud
    lmChatMoonshot lmChatNvidia lmChatOllama lmChatOpenAi lmChatOpenRouter lmChatVercelAiGateway lmChatXAiGrok
    lmCohere lmLemonade lmOllama lmOpenAi lmOpenHuggingFaceInference manualChatTrigger mcpClient mcpClientTool
    mcpRegistryClientTool mcpTrigger memoryBufferWindow memoryChatRetriever memoryManager memoryMongoDbChat
    memoryMotorhead memoryPostgresChat memoryRedisChat memoryXata memoryZep microsoftAgent365Trigger minimax
    modelSelector moonshot ollama openAi openAiAssistant outputParserAutofixing outputParserItemList
    outputParserStructured rerankerCohere retrieverContextualCompression retrieverMultiQuery retrieverVectorStore
    retrieverWorkflow sentimentAnalysis textClassifier textSplitterCharacterTextSplitter
    textSplitterRecursiveCharacterTextSplitter textSplitterTokenSplitter toolCalculator toolCode toolExecutor
    toolHttpRequest toolSearXng toolSerpApi toolThink toolVectorStore toolWikipedia toolWolframAlpha toolWorkflow
    vectorStoreAzureAISearch vectorStoreChromaDB vectorStoreInMemory vectorStoreInMemoryInsert
    vectorStoreInMemoryLoad vectorStoreMilvus vectorStoreMongoDBAtlas vectorStoreOracleDBVector vectorStorePGVector
    vectorStorePinecone vectorStorePineconeInsert vectorStorePineconeLoad vectorStoreQdrant vectorStoreRedis
    vectorStoreSupabase vectorStoreSupabaseInsert vectorStoreSupabaseLoad vectorStoreWeaviate vectorStoreZep
    vectorStoreZepInsert vectorStoreZepLoad
