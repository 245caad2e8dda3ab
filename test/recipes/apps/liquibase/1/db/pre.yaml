databaseChangeLog:
  - includeAll: { path: db/pre }
