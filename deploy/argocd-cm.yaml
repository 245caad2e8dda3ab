# Argo CD's health check for Migrators. Add it with:
#   kubectl patch configmap argocd-cm -n argocd --patch-file argocd-cm.yaml
data:
  resource.customizations.health.migrations.coderanger.net_Migrator: |
    local found = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then found[condition.type] = condition end
    end
    local ready, migration = found["Ready"], found["MigrationsReady"]
    if ready == nil or migration == nil then
      return { status = "Progressing", message = "Not seen by the migration-runner yet" }
    end
    if found["Stalled"] ~= nil or migration.reason == "Error" or migration.reason == "CreateError" then
      return { status = "Degraded", message = ready.message }
    end
    if ready.status == "True" or migration.reason == "Unknown" then
      return { status = "Healthy", message = ready.message }
    end
    return { status = "Progressing", message = ready.message }
