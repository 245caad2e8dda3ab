databaseChangeLog:
  - includeAll: { path: db/post, errorIfMissingOrEmpty: false }
