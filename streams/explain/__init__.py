"""Why a pod is pending, in the words that an expert would say first, with remedies that were tried on the model."""
