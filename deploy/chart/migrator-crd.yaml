# Accepts every Migrator of migrations-operator. The spec and the status have further fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: migrators.migrations.coderanger.net
spec:
  group: migrations.coderanger.net
  scope: Namespaced
  names: { kind: Migrator, listKind: MigratorList, plural: migrators, singular: migrator }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="MigrationsReady")].reason' }
        - { name: Release, type: string, jsonPath: .status.release }
        - { name: Post, type: string, jsonPath: '.status.conditions[?(@.type=="PostMigrationsReady")].reason' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
      schema:
        openAPIV3Schema:
          description: Runs a migration for each deploy of the selected workloads, and holds their new pods until it has succeeded.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [selector]
              properties:
                selector:
                  description: The pods of this namespace that wait for the migration, and that set it off.
                  type: object
                  properties:
                    matchLabels: { type: object, additionalProperties: { type: string } }
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: { type: string }
                          operator: { type: string }
                          values: { type: array, items: { type: string } }
                templateSelector:
                  description: Which of the selected pods the Job may be modelled on. Any, by default.
                  type: object
                  properties:
                    matchLabels: { type: object, additionalProperties: { type: string } }
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: { type: string }
                          operator: { type: string }
                          values: { type: array, items: { type: string } }
                container:
                  description: The container to copy, whose image names the release. By default the first that is no sidecar.
                  type: string
                image: { type: string, description: Replaces the Job's image. }
                command: { type: array, items: { type: string }, description: Replaces the container's command. }
                args: { type: array, items: { type: string }, description: Replaces the container's args. }
                labels: { type: object, additionalProperties: { type: string }, description: Added to the Job's pod. }
                annotations:
                  { type: object, additionalProperties: { type: string }, description: Added to the Job's pod. }
                runOn:
                  description: Rollout migrates for each new release and each new pod template. Release migrates once for each release.
                  type: string
                  enum: [Rollout, Release]
                  default: Rollout
                after:
                  description: Objects of this namespace that must be done or ready before the migration runs.
                  type: array
                  maxItems: 20
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      apiVersion:
                        description: Needed for any kind but Migrator, Job, Deployment, StatefulSet and DaemonSet.
                        type: string
                        pattern: '^([a-z0-9][-a-z0-9.]*/)?[a-z0-9][-a-z0-9]*$'
                      kind: { type: string, pattern: '^[A-Za-z][-A-Za-z0-9]{0,62}$' }
                      name: { type: string, maxLength: 253, pattern: '^[a-z0-9][-a-z0-9.]*$' }
                      condition:
                        description: The condition that must be True. Ready by default, for a kind that needs an apiVersion.
                        type: string
                        maxLength: 316
                exclusive:
                  description: Stops the selected pods for the migration, and then fences older releases.
                  type: boolean
                forRelease:
                  description: The release that this spec belongs to. Pods of any other new release wait for their own.
                  type: string
                releaseLabel:
                  description: A label of the pods whose value is their release, in place of their image.
                  type: string
                  pattern: '^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                job:
                  description: Overrides what the Jobs take from the application's pod.
                  type: object
                  properties:
                    skipInitContainers:
                      { type: array, items: { type: string }, description: Init containers to leave out. }
                    sidecars:
                      { type: array, items: { type: string }, description: 'Containers to keep, as native sidecars.' }
                    env:
                      description: Each replaces the variable of its name, or is added.
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: { type: string }
                          value: { type: string }
                          valueFrom: { type: object, x-kubernetes-preserve-unknown-fields: true }
                    envFrom: { type: array, items: { type: object, x-kubernetes-preserve-unknown-fields: true } }
                    resources:
                      type: object
                      properties:
                        requests: { type: object, additionalProperties: { x-kubernetes-int-or-string: true } }
                        limits: { type: object, additionalProperties: { x-kubernetes-int-or-string: true } }
                    serviceAccountName: { type: string }
                    nodeSelector: { type: object, additionalProperties: { type: string } }
                    tolerations: { type: array, items: { type: object, x-kubernetes-preserve-unknown-fields: true } }
                    affinity: { type: object, x-kubernetes-preserve-unknown-fields: true }
                    priorityClassName: { type: string }
                    deadline: { type: string, description: 'How long a try may run, such as 30m.' }
                    backoffLimit:
                      { type: integer, minimum: 0, maximum: 999999, description: Tries after the first. 2 by default. }
                    keep: { type: string, description: 'How long a finished Job is kept, such as 1h.' }
                    inheritLabels:
                      { type: array, items: { type: string }, description: 'Keys, or prefixes that end in *.' }
                    inheritAnnotations: { type: array, items: { type: string }, description: The same for annotations. }
                post:
                  description: A second Job, which runs once no pod of an older release is left.
                  type: object
                  anyOf: [{ required: [command] }, { required: [args] }, { required: [image] }]
                  properties:
                    image: { type: string }
                    command: { type: array, items: { type: string } }
                    args: { type: array, items: { type: string } }
                    delay:
                      description: How long to wait after the last old pod has gone. 10m by default.
                      type: string
                      pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$'
                    approval:
                      description: Manual waits for `podtender migrations approve`.
                      type: string
                      enum: [Automatic, Manual]
                      default: Automatic
                    rollback:
                      description: Hold keeps pods of older releases from starting once the step has begun.
                      type: string
                      enum: [Hold, Allow]
                      default: Hold
            status:
              type: object
              # Flux would take a Migrator with no status for a healthy one.
              default: { observedGeneration: -1 }
              properties:
                observedGeneration: { type: integer, format: int64, default: -1 }
                schemaVersion: { type: integer, default: 3, description: Tells this CRD from older ones. }
                releaseLabel: { type: string, description: The spec.releaseLabel that the history goes by. }
                settling:
                  description: The next Job waits until then, in case the rest of the rollout changes the spec.
                  type: object
                  properties: { key: { type: string }, until: { type: string, format: date-time } }
                migrations:
                  description: One for each release that is wanted and not migrated, or whose Job still runs.
                  type: array
                  items:
                    type: object
                    required: [release, state]
                    properties:
                      release: { type: string }
                      state: { type: string, description: 'Pending, Running, Retrying or Failed.' }
                      revisions: { type: array, items: { type: string }, description: What a success covers. }
                      rollouts: { type: object, additionalProperties: { type: integer, format: int64 } }
                      rerun: { type: string }
                      jobHash: { type: string }
                      modelRank: { type: integer }
                      failures: { type: integer, description: The failed tries that count. }
                      message: { type: string, description: Why the last try failed. }
                      since: { type: string, format: date-time }
                      notBefore: { type: string, format: date-time, description: When the next try may start. }
                      jobUID: { type: string }
                      overtaken: { type: boolean, description: A rollback has overtaken the try that runs. }
                lastJobUID: { type: string }
                exclusiveClaim:
                  description: A claim of the Job's that only one pod can have, and the workloads whose old pod goes first.
                  type: object
                  properties: { name: { type: string }, workloads: { type: array, items: { type: string } } }
                exclusive:
                  description: No selected pod starts, for the sake of this release's exclusive migration.
                  type: object
                  required: [release, since]
                  properties:
                    release: { type: string }
                    since: { type: string, format: date-time }
                    drainedAt: { type: string, format: date-time, description: When admissions in flight are over. }
                runs:
                  description: The last 50 Jobs and skips, the latest first.
                  type: array
                  items:
                    type: object
                    required: [step, release, result]
                    properties:
                      step: { type: string, description: migration or post. }
                      release: { type: string }
                      trigger: { type: string, description: 'NewRelease, NewRevision, NextTry, Rollout or Request.' }
                      by: { type: string, description: Who asked for it or approved it. }
                      startedAt: { type: string, format: date-time }
                      endedAt: { type: string, format: date-time }
                      result:
                        { type: string, description: 'Running, Succeeded, Failed, Overtaken, Deleted or Skipped.' }
                      message: { type: string }
                      jobUID: { type: string }
                podsToReplace:
                  description: The uids of pods that started ahead of their migration.
                  type: array
                  items: { type: string }
                rerun:
                  description: A migrated release whose Job was asked to run again.
                  type: object
                  properties: { id: { type: string }, release: { type: string }, failure: { type: string } }
                release: { type: string, description: The release that the conditions refer to. }
                lastSuccessfulMigration: { type: string, description: The release of the last Job that succeeded. }
                history:
                  description: What became of each release, the latest first. Pods of one that is migrated and not fenced start at once.
                  type: array
                  items:
                    type: object
                    required: [release, result]
                    properties:
                      release: { type: string }
                      alsoKnownAs: { type: string, description: The release after another webhook changed the image. }
                      result: { type: string, description: 'Succeeded, Skipped, Adopted, Failed or Abandoned.' }
                      time: { type: string, format: date-time }
                      jobUID: { type: string }
                      message: { type: string }
                      specHash: { type: string, description: Of the spec that it was migrated with. }
                      revisions:
                        description: The pod templates that are migrated. Without the list, all are.
                        type: array
                        items: { type: string }
                      lastFailure:
                        description: Why the migration of a later revision failed.
                        type: object
                        properties: { message: { type: string }, time: { type: string, format: date-time } }
                      rolledBack: { type: boolean, description: Its workloads went back before it was migrated. }
                      partOf: { type: string, description: The release that this is another name of. }
                      unlabelled: { type: boolean, description: Its pods may lack the releaseLabel. }
                      fencedBy: { type: string, description: The later release that has fenced it. }
                      doubtfulPost:
                        { type: string, description: The hash of a spec.post that came with a later release. }
                      post:
                        description: Its step after the rollout.
                        type: object
                        required: [state]
                        properties:
                          state:
                            { type: string, description: 'Waiting, Running, Succeeded, Failed, Skipped or Superseded.' }
                          step:
                            {
                              type: object,
                              x-kubernetes-preserve-unknown-fields: true,
                              description: What its spec gave.,
                            }
                          addedLater: { type: boolean }
                          clearSince: { type: string, format: date-time, description: When the last old pod went. }
                          approvedBy: { type: string }
                          fence:
                            type: object
                            properties:
                              releases: { type: array, items: { type: string } }
                              drainedAt: { type: string, format: date-time }
                          jobUID: { type: string }
                          time: { type: string, format: date-time }
                          message: { type: string }
                lastRequest:
                  description: The last request of `podtender migrations`, and its answer.
                  type: object
                  required: [id, accepted, message]
                  properties:
                    id: { type: string }
                    action: { type: string }
                    release: { type: string }
                    by: { type: string }
                    time: { type: string, format: date-time }
                    accepted: { type: boolean }
                    message: { type: string }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: { type: string }
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      reason: { type: string }
                      message: { type: string }
                      lastTransitionTime: { type: string, format: date-time }
                      observedGeneration: { type: integer, format: int64 }
