journal: '' # a folder of the node
build: '1' # names the release; '' gives every build one name, like :latest
migration: 'true' # a shell line in a ConfigMap; the migration succeeds if it does
schema: '' # what the migration writes to the journal; the build by default
kind: Deployment
strategy: {} # a Deployment's
replicas: 2
required: true
worker: '' # a shell line; with one, a second Deployment shares the Migrator
databaseStartsIn: 0 # seconds; with more than 0, the database is a Deployment
migrator: {} # merged into the Migrator's spec
migratorLabels: {}
forRelease: false
post: '' # a shell line; with one, the Migrator has a post step
exclusive: false # as an annotation of the pods
heartbeat: false # a web pod touches /db/beat for as long as it runs
withMigrator: true
migrationHook: false # a hook Job migrates, as in a chart that has no Migrator yet
client: false # a pod that never stops calling the application
hook: false # a pre-upgrade hook with the application's labels
hookTakes: 0 # seconds
password: '' # with one, the release has a Secret
