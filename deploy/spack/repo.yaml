repo:
  namespace: residua
