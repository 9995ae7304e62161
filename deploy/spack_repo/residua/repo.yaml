repo:
  namespace: residua
  api: v2.0
