defaults:
  - parts/file@_here_
  - parts/pretraining@_global_
  - _self_

_target_: kindling.data.table.Table
problem: auto # regression or classification
label_separator: null # if each cell of the target lists several labels, what stands between them, such as |
id: auto # the column that predictions carry; null for none
features: null # the input columns, as [a,b]; by default all but IDs, names and constants
drop: [] # columns to leave out
categories: [] # columns to read as categories although they look like numbers, such as postcodes
text: auto # columns to read as free text, as [a,b]; [] for none
text_model: null # a pretrained encoder for them too, such as sentence-transformers/all-MiniLM-L6-v2
tokenizer: auto # that of model=transformer, which then reads the text columns alone
max_tokens: 256 # of a text, for model=transformer; the rest is cut off
one_hot: auto # a category with more levels than this gets a learned embedding
transform: auto # of a numeric target: log or none; auto takes the log of a skewed one, and keeps to its sign
keep_outliers: auto # learn and score targets far beyond all others; auto keeps those that an input explains
coverage: null # such as 0.9: give each number an interval that holds this share of the true values
merge_case: auto # whether labels that differ only in case are one class; auto joins the rare spellings
linear_start: auto # each network corrects a linear fit; off for model=linear and model=sigmoid
rules_version: 3 # of the rules that choose inputs and test rows; a resumed run keeps its own
labels: null # keep only this many training labels, evenly over classes if there are any
