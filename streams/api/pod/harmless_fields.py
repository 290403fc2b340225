"""The fields of a pod that have no bearing on where it fits, in every release up to the newest modelled.

`python -m tests.support.openapi` lists those of a release that are neither here nor among `pod_fields`.

A release may also give an old field a new value that only some kubelets support. So a field that takes one of a few
values has them here, whether or not the model reads it. `PodSpec` checks the operators.
"""

import re
from typing import Final

# Field names, each with those inside it. None stands for a plain value, or for one whose insides do not matter. A
# pattern matches the known values of a string, or the known keys of a map.
Names = dict[str, "Names | re.Pattern[str] | None"]


def _names(plain: str = "", **nested: Names | re.Pattern[str]) -> Names:
    return {**dict.fromkeys(plain.split()), **nested}


def _values(patterns: str) -> re.Pattern[str]:
    """Return a pattern for any of these, and for the empty string, which stands for the default."""
    return re.compile(f"^(|{'|'.join(patterns.split())})$")


_PULL_POLICY = _values("Always IfNotPresent Never")
_RESTART_POLICY = _values("Always OnFailure Never")
_PROFILE = _names("localhostProfile", type=_values("Localhost RuntimeDefault Unconfined"))
_FIELD_REFERENCES = _names(
    fieldRef=_names("apiVersion fieldPath"),
    resourceFieldRef=_names("containerName divisor", resource=_values(r"(limits|requests)\.\S+")),
)
_ENV_SOURCE = _FIELD_REFERENCES | _names(
    configMapKeyRef=_names("key name optional"),
    secretKeyRef=_names("key name optional"),
    fileKeyRef=_names("key optional path volumeName"),
)
_HANDLER = _names(
    exec=_names("command"),
    grpc=_names("mode port service"),
    httpGet=_names("host httpHeaders path port protocol", scheme=_values("HTTP HTTPS")),
    sleep=_names("seconds"),
    tcpSocket=_names("host port"),
)
_PROBE = _HANDLER | _names(
    "failureThreshold initialDelaySeconds periodSeconds successThreshold terminationGracePeriodSeconds timeoutSeconds"
)
_SECURITY = _names(
    "runAsGroup runAsNonRoot runAsUser",
    appArmorProfile=_PROFILE,
    seccompProfile=_PROFILE,
    seLinuxOptions=_names("level role type user"),
    windowsOptions=_names("gmsaCredentialSpec gmsaCredentialSpecName hostProcess runAsUserName"),
)
_RESOURCES = _names("limits", claims=_names("name request"))
_CONTAINER = _names(
    "args command stdin stdinOnce terminationMessagePath tty workingDir",
    imagePullPolicy=_PULL_POLICY,
    terminationMessagePolicy=_values("File FallbackToLogsOnError"),
    restartPolicy=_RESTART_POLICY,
    restartPolicyRules=_names(
        action=_values("Restart RestartAllContainers"), exitCodes=_names(operator=_values("In NotIn"))
    ),
    env=_names("name value", valueFrom=_ENV_SOURCE),
    envFrom=_names("prefix", configMapRef=_names("name optional"), secretRef=_names("name optional")),
    lifecycle=_names(stopSignal=_values(r"SIG\S+"), postStart=_HANDLER, preStop=_HANDLER),
    livenessProbe=_PROBE,
    readinessProbe=_PROBE,
    startupProbe=_PROBE,
    ports=_names("name", protocol=_values("TCP UDP SCTP")),
    resizePolicy=_names(resourceName=_values("cpu memory"), restartPolicy=_values("NotRequired RestartContainer")),
    resources=_RESOURCES,
    securityContext=_SECURITY
    | _names(
        "allowPrivilegeEscalation privileged readOnlyRootFilesystem",
        procMount=_values("Default Unmasked"),
        capabilities=_names("add drop"),
    ),
    volumeDevices=_names("devicePath name"),
    volumeMounts=_names(
        "mountPath name readOnly subPath subPathExpr",
        mountPropagation=_values("None HostToContainer Bidirectional"),
        recursiveReadOnly=_values("Disabled IfPossible Enabled"),
    ),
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
        "certificateChainPath credentialBundlePath keyPath maxExpirationSeconds signerName user userAnnotations",
        keyType=_values("RSA3072 RSA4096 ECDSAP256 ECDSAP384 ECDSAP521 ED25519"),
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
    emptyDir=_names("mode sizeLimit", medium=_values(r"Memory HugePages(-\S+)?")),
    ephemeral=_names("volumeClaimTemplate"),  # the claim that is made from it is read
    hostPath=_names("path", type=_values("Directory(OrCreate)? File(OrCreate)? Socket CharDevice BlockDevice")),
    image=_names("reference", pullPolicy=_PULL_POLICY),
    nfs=_names("path readOnly server"),
    persistentVolumeClaim=_names("readOnly"),
    projected=_names("defaultMode defaultUser", sources=_PROJECTION),
)
_POD_LEVEL_RESOURCES = _values(r"cpu memory hugepages-\S+")
_INCLUSION_POLICY = _values("Honor Ignore")
_SPEC = _names(
    # Ephemeral containers are added to a running pod, and take no room.
    """activeDeadlineSeconds automountServiceAccountToken enableServiceLinks ephemeralContainers hostIPC hostPID
    hostname hostnameOverride priorityClassName runtimeClassName serviceAccount serviceAccountName setHostnameAsFQDN
    shareProcessNamespace subdomain terminationGracePeriodSeconds""",
    dnsPolicy=_values("ClusterFirst ClusterFirstWithHostNet Default None"),
    preemptionPolicy=_values("PreemptLowerPriority Never"),
    restartPolicy=_RESTART_POLICY,
    tolerations=_names(effect=_values("NoSchedule PreferNoSchedule NoExecute")),
    topologySpreadConstraints=_names(
        whenUnsatisfiable=_values("DoNotSchedule ScheduleAnyway"),
        nodeAffinityPolicy=_INCLUSION_POLICY,
        nodeTaintsPolicy=_INCLUSION_POLICY,
    ),
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    dnsConfig=_names("nameservers options searches"),
    evictionResponders=_names("name priority"),
    hostAliases=_names("hostnames ip"),
    imagePullSecrets=_names("name"),
    os=_names(name=_values("linux windows")),
    readinessGates=_names("conditionType"),
    resourceClaims=_names("source"),
    resources=_RESOURCES | _names(limits=_POD_LEVEL_RESOURCES, requests=_POD_LEVEL_RESOURCES),
    securityContext=_SECURITY
    | _names(
        "fsGroup supplementalGroups sysctls",
        fsGroupChangePolicy=_values("Always OnRootMismatch"),
        seLinuxChangePolicy=_values("MountOption Recursive"),
        supplementalGroupsPolicy=_values("Merge Strict"),
    ),
    volumes=_VOLUME,
)

_CONTAINER_STATUS = _names(
    """allocatedResourcesStatus containerID imageID lastState ready restartCount started state stopSignal user
    volumeMounts""",
    resources=_RESOURCES,
)
_STATUS = _names(
    """ephemeralContainerStatuses hostIP hostIPs message observedGeneration podIP podIPs qosClass reason startTime
    volumeHealth volumeStatuses""",
    conditions=_names("lastProbeTime observedGeneration"),
    containerStatuses=_CONTAINER_STATUS,
    initContainerStatuses=_CONTAINER_STATUS,
    extendedResourceClaimStatus=_names("requestMappings resourceClaimName"),
    resources=_RESOURCES,
)

HARMLESS: Final = _names(spec=_SPEC, status=_STATUS)
