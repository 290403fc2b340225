# The watcher alone: streams this cluster into Kafka. An overlay must set SCHEDAUDIT_KAFKA, and a name that no other
# cluster has in SCHEDAUDIT_CLUSTER.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: schedaudit
resources:
  - ../rbac
  - deployment.yaml
  - service.yaml
configMapGenerator:
  - name: schedaudit-watcher
    literals:
      - SCHEDAUDIT_KAFKA=kafka:9092
