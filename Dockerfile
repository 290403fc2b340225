FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/schedaudit && /opt/schedaudit/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/schedaudit /opt/schedaudit
# A new volume takes this folder's owner. Beside it only /tmp is written, so the root can be read-only.
RUN install -d -m 700 -o 65532 -g 65532 /var/lib/schedaudit
ENV PATH=/opt/schedaudit/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    SCHEDAUDIT_STORE=/var/lib/schedaudit
USER 65532:65532
ENTRYPOINT ["schedaudit"]
CMD ["--help"]
