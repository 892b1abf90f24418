_target_: examples.translation.translation.Sentences
path: examples/translation/django_en_de.csv
source: en # the column to translate
target: de # the column of translations
encoding: utf-8
batch_size: 8
test: 0.3 # a share of the distinct texts, as near copies stay on one side
validation: 0.1 # likewise; it picks the best epoch
seed: 0 # of the split
input: null # for predict: a text file with one sentence per line
