"""What an autoscaler does for a pod that fits no node. Karpenter has a folder of its own."""
