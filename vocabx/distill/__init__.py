"""Teach a model with macros (the student) to give the answers of the model that is served (the teacher).

A logged request becomes a training target in this order:

    generate    the teacher answers it; `teach` keeps its ids and their probabilities in shards, in data/distill
    runs        the stretches of those ids that a macro may span
    macros      the macros that save most on those runs
    augment     a variation of the request, drawn anew in each epoch
    align       the answer in the student's tokens, each tied to the teacher's position
    collate     batches of those, for both models, which `data` streams from the shards
    loss        the student against the teacher, which runs beside it
    validation  where the student would leave the teacher's answer
    trainer     the loop, which stops or drops macros by that measure
"""
