repo:
  namespace: bbview
