"""Flags of the commands that answer from a history, or else from one read of a live cluster."""

import gc
from dataclasses import dataclass
from typing import TYPE_CHECKING

from typer import Context

from pipeline.cli import options
from pipeline.cli.option_groups import OptionGroup
from pipeline.errors import UserError
from pipeline.explaining.question import Question
from pipeline.values import moment

if TYPE_CHECKING:
    from pipeline.explaining.inquiry import Inquiry


@dataclass(frozen=True)
class InquiryOptions(OptionGroup):
    ctx: Context  # it tells a flag that was typed from a variable, the configuration file or a default
    kubeconfig: options.Kubeconfig = None
    context: options.Context = None
    store: options.Store = options.DEFAULT_STORE
    cluster: options.Cluster = None
    at: options.At = None
    kubernetes_version: options.KubernetesVersion = None
    scheduler_names: options.SchedulerNames = None
    scheduler_config: options.SchedulerConfigFile = None
    feature_gates: options.FeatureGates = None

    def open(self, question: Question) -> "Inquiry":
        from pipeline.sources.fold_config import config_from_flags

        time = moment(self.at, "--at")
        config = config_from_flags(
            self.kubernetes_version, None, self.scheduler_names, self.scheduler_config, self.feature_gates
        )
        gc.disable()  # the state is kept to the end, and scanning it takes a tenth of the time
        why_live = self.why_live()
        if why_live is None:
            from pipeline.explaining.stored_inquiry import StoredInquiry
            from pipeline.store.read.history import open_history

            history = open_history(self.store)
            return StoredInquiry(history, history.choose_cluster(self.cluster), time, config)

        if self.at is not None:
            self.need_history("--at")
        if self._source_of("cluster") == "COMMANDLINE":
            self.need_history("--cluster")

        from pipeline.explaining.live_inquiry import LiveInquiry
        from pipeline.sources.cluster.credentials import has_default_credentials

        if not (self.kubeconfig or self.context or has_default_credentials()):
            raise UserError(f"{why_live}, and no kubeconfig; name one of them with --store or --kubeconfig")
        return LiveInquiry(self.kubeconfig, self.context, config, question)

    def need_history(self, flag: str) -> None:
        """Raise UserError if the answer would come from a live cluster."""
        if why_live := self.why_live():
            raise UserError(f"{flag} needs a history, which `run` and `audit` make, but {why_live}")

    def why_live(self) -> str | None:
        """Return why the answer comes from a live cluster, or None if it comes from a store.

        A kubeconfig or context in a variable or the configuration file may be meant for `run`, so a store wins over it.
        """
        for flag in ("kubeconfig", "context"):
            if self._source_of(flag) == "COMMANDLINE":
                return f"--{flag} reads the cluster as it is now"
        if self._source_of("store") != "DEFAULT" or self.store.exists():
            return None
        return f"there is no store at {self.store}"

    def _source_of(self, parameter: str) -> str:
        source = self.ctx.get_parameter_source(parameter)
        return source.name if source else "DEFAULT"
