# What `muster agent --executor kubernetes` needs:
#   kubectl apply -f deploy/kubernetes-rbac.yaml
# Jobs can run only in namespaces with a RoleBinding like the last one here.
apiVersion: v1
kind: Namespace
metadata:
  name: muster
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-agent
  namespace: muster
---
# To know what room each node has, the agent reads every node and pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-agent-capacity
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-agent-capacity
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-agent-capacity
subjects:
  - kind: ServiceAccount
    name: muster-agent
    namespace: muster
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-agent-jobs
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # For `muster exec`, `cp` and `forward`.
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, get, list, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [create, get, list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-agent-jobs
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-agent-jobs
subjects:
  - kind: ServiceAccount
    name: muster-agent
    namespace: muster
