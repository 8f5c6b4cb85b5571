depth: 0
