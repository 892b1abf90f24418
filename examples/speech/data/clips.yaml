_target_: examples.speech.speech.Clips
path: examples/speech/clips/transcripts.csv
source: file_name # the column of sound files, relative to that table
target: text # the column of transcripts
encoding: utf-8
batch_size: 8
test: 0.3 # a share of the distinct texts, as near copies stay on one side
validation: 0.1 # likewise; it picks the best epoch
seed: 0 # of the split
input: null # for predict: a sound file, or a folder of them
