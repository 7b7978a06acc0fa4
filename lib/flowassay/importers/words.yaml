# The words that the names of columns and metrics are read by.
outcome: correct correctness accuracy accurate acc pass passed passes passing ok success successful succeeded solved
  resolve resolved completed compliant usable match matches matched exact em f1 right win won 正确 是否正确 准确率 通过 是否通过
grade: score scores rating grade quality reward points stars 得分 分数 评分
good: valid validity parsed precision recall bleu rouge rougel meteor chrf bertscore auc ndcg mrr iou similarity
  relevance relevancy relevant coherence fluency faithfulness faithful helpfulness helpful groundedness grounded
  factuality completeness consistency compliance coverage safe safety harmless good accepted approved satisfaction
bad: error errors err errs loss wer cer mae mse rmse mape nll brier perplexity ppl distance hallucinated hallucination
  hallucinations hallucinates fail fails failed failure failures wrong incorrect inaccurate invalid mistake mistakes
  bug bugs defect defects violation violations toxic toxicity unsafe harmful harm bias biased refused refusal refusals
  timeout timeouts timed crash crashed crashes retries penalty regret missed missing misses omissions leak leaked leaks
  jailbroken mismatch mismatches misclassified unsupported unfaithful irrelevant limited truncated broken bad typos
  warnings complaints exceptions fp fn fpr fnr attack attacks jailbreak jailbreaks injection exploit risk spam
  错误 错误数 错误率 失败 幻觉
judges: judge grader human people rater llm result verdict outcome
form: valid validity parsed format json schema syntax length
success: ok success successful succeeded completed
negation: no not non without free zero
reversal: blocked caught found fixed avoided prevented handling handled recovery recovered correctly saved
filler: is was has did final overall total answer task test tests rate mean avg pct percent at norm
neutral: count counts num number n of ratio fraction share percentage average median p word words char character token
  edit abs absolute squared root log cross entropy pii positive positives negative negatives tool call calls case model
  any are contains level flag
effort: tokens steps turns attempts tries

label: expected target gold golden reference truth gt label 标准答案
answer: prediction predictions predicted pred answer guess response output completion choice generated
id: id ids idx index uuid uid row rownum line number no nr unnamed hash rank position order 序号 编号
moment: timestamp ts date datetime created started finished updated ended start end unix
setting: seed temperature temp model version shots fewshot epoch trial run attempt iteration fold sample replicate rep
  k n p params parameters threshold limit budget
remark: confidence probability prob proba logprob logprobs logit note notes comment comments reason reasoning
  explanation rationale feedback traceback key
fact: difficulty hard easy level year category class group split tier priority weight length len chars words size pages
  hops turn round price amount age
joined: id max input prompt num count rate message sample case question example item row run request

time: latency duration elapsed runtime time walltime seconds secs ms 耗时
tokens: tokens token toks
cost: cost costs usd dollars cents spend 费用
sent: input prompt in
received: output completion out response generated
# With one of these, a column holds a part of a measure, or another unit.
partial: first ttft per on judge grader queue reasoning thinking cached cache context eur euro euros gbp pounds cny rmb
  yuan jpy yen inr krw chf cad aud brl credits

error: error errors err exception outage 错误 错误信息
provider: api provider http request server infra outage
beside_error: message msg type code text detail details name class has is last
status: status state result outcome status_code http_status failure failure_reason
