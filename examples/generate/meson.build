generate = executable('kiln-generate', 'decoder.c', 'main.c', dependencies: kiln)
