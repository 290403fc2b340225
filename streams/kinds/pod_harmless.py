"""The fields of a pod that have no bearing on where it fits, in every release up to the newest modelled.

`python -m pipeline.lab.openapi` lists those of a release that are neither here nor among `pod_fields`.
"""

from typing import Final

# Field names, each with those inside it. None stands for a plain value, or for one whose insides do not matter.
Names = dict[str, "Names | None"]


def _names(plain: str = "", **nested: Names) -> Names:
    return {**dict.fromkeys(plain.split()), **nested}


_FIELD_REFERENCES = _names(
    fieldRef=_names("apiVersion fieldPath"), resourceFieldRef=_names("containerName divisor resource")
)
_ENV_SOURCE = _FIELD_REFERENCES | _names(
    configMapKeyRef=_names("key name optional"),
    secretKeyRef=_names("key name optional"),
    fileKeyRef=_names("key optional path volumeName"),
)
_HANDLER = _names(
    exec=_names("command"),
    grpc=_names("mode port service"),
    httpGet=_names("host httpHeaders path port protocol scheme"),
    sleep=_names("seconds"),
    tcpSocket=_names("host port"),
)
_PROBE = _HANDLER | _names(
    "failureThreshold initialDelaySeconds periodSeconds successThreshold terminationGracePeriodSeconds timeoutSeconds"
)
_SECURITY = _names(
    "runAsGroup runAsNonRoot runAsUser",
    appArmorProfile=_names("localhostProfile type"),
    seccompProfile=_names("localhostProfile type"),
    seLinuxOptions=_names("level role type user"),
    windowsOptions=_names("gmsaCredentialSpec gmsaCredentialSpecName hostProcess runAsUserName"),
)
_RESOURCES = _names("limits", claims=_names("name request"))
_CONTAINER = _names(
    "args command imagePullPolicy stdin stdinOnce terminationMessagePath terminationMessagePolicy tty workingDir",
    env=_names("name value", valueFrom=_ENV_SOURCE),
    envFrom=_names("prefix", configMapRef=_names("name optional"), secretRef=_names("name optional")),
    lifecycle=_names("stopSignal", postStart=_HANDLER, preStop=_HANDLER),
    livenessProbe=_PROBE,
    readinessProbe=_PROBE,
    startupProbe=_PROBE,
    ports=_names("name"),
    resizePolicy=_names("resourceName restartPolicy"),
    resources=_RESOURCES,
    securityContext=_SECURITY
    | _names("allowPrivilegeEscalation privileged procMount readOnlyRootFilesystem", capabilities=_names("add drop")),
    volumeDevices=_names("devicePath name"),
    volumeMounts=_names("mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr"),
)

_FILES = _names(
    "defaultMode defaultUser name optional secretName", items=_FIELD_REFERENCES | _names("key mode path user")
)
_PROJECTION = _names(
    configMap=_FILES,
    downwardAPI=_FILES,
    secret=_FILES,
    clusterTrustBundle=_names("labelSelector name optional path signerName user"),
    podCertificate=_names(
        "certificateChainPath credentialBundlePath keyPath keyType maxExpirationSeconds signerName user userAnnotations"
    ),
    serviceAccountToken=_names("audience expirationSeconds path user"),
)
_VOLUME = _names(
    # The in-tree volume types take no new fields.
    """awsElasticBlockStore azureDisk azureFile cephfs cinder fc flexVolume flocker gcePersistentDisk gitRepo glusterfs
    iscsi photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume""",
    configMap=_FILES,
    downwardAPI=_FILES,
    secret=_FILES,
    csi=_names("driver fsType nodePublishSecretRef readOnly volumeAttributes"),
    emptyDir=_names("medium mode sizeLimit"),
    ephemeral=_names("volumeClaimTemplate"),  # the claim that is made from it is read
    hostPath=_names("path type"),
    image=_names("pullPolicy reference"),
    nfs=_names("path readOnly server"),
    persistentVolumeClaim=_names("readOnly"),
    projected=_names("defaultMode defaultUser", sources=_PROJECTION),
)
_SPEC = _names(
    # Ephemeral containers are added to a running pod, and take no room.
    """activeDeadlineSeconds automountServiceAccountToken dnsPolicy enableServiceLinks ephemeralContainers hostIPC
    hostPID hostname hostnameOverride priorityClassName restartPolicy runtimeClassName serviceAccount serviceAccountName
    setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds""",
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    dnsConfig=_names("nameservers options searches"),
    evictionResponders=_names("name priority"),
    hostAliases=_names("hostnames ip"),
    imagePullSecrets=_names("name"),
    os=_names("name"),
    readinessGates=_names("conditionType"),
    resourceClaims=_names("source"),
    resources=_RESOURCES,
    securityContext=_SECURITY
    | _names("fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups supplementalGroupsPolicy sysctls"),
    volumes=_VOLUME,
)

_CONTAINER_STATUS = _names(
    """allocatedResourcesStatus containerID imageID lastState ready restartCount started state stopSignal user
    volumeMounts""",
    resources=_RESOURCES,
)
_STATUS = _names(
    """ephemeralContainerStatuses hostIP hostIPs message observedGeneration podIP podIPs qosClass reason startTime
    volumeHealth""",
    conditions=_names("lastProbeTime observedGeneration"),
    containerStatuses=_CONTAINER_STATUS,
    initContainerStatuses=_CONTAINER_STATUS,
    extendedResourceClaimStatus=_names("requestMappings resourceClaimName"),
    resources=_RESOURCES,
)

HARMLESS: Final = _names(spec=_SPEC, status=_STATUS)
