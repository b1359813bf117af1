generate=predict=chat=print
