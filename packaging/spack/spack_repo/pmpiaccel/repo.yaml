repo:
  namespace: pmpiaccel
  api: v2.0
