apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedaudit
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, events, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, controllerrevisions, deployments, daemonsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [telemetry.intel.com]
    resources: [taspolicies]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues, clusterqueues, cohorts, resourceflavors]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [c1f6bfd2.kueue.x-k8s.io, karpenter-leader-election]
    verbs: [list, watch]
  # A metric is a subresource of nodes, and RBAC has no "nodes/*". The name "*" is the literal one in the request's path.
  - apiGroups: [custom.metrics.k8s.io]
    resources: ["*"]
    resourceNames: ["*"]
    verbs: [get]
  # Here and not in a Role, which an overlay's `namespace:` would move out of kube-system.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-scheduler]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: schedaudit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: schedaudit
subjects:
  - kind: ServiceAccount
    name: schedaudit
    namespace: schedaudit
