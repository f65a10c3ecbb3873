# model.epoch=2 takes the weights after the second epoch.
source: digits_rnn
rctype: full
