"""Teach a model with macros (the student) to give the answers of the model that is served (the teacher).

A logged request becomes a training target in this order:

    generate    the teacher answers it; its ids and their probabilities go into a shard
    runs        the stretches of those ids that a macro may span
    macros      the macros that save most on those runs
    augment     a variation of the request, drawn anew in each epoch
    align       the answer in the student's tokens, each tied to the teacher's position
    data        batches of those, streamed from the shards
    loss        the student against the teacher, which runs beside it
    validation  where the student would leave the teacher's answer
    trainer     the loop, which stops or drops macros by that measure
"""
