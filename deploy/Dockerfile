# Build from the root of the repository, after `npm ci`:  docker build -f deploy/Dockerfile -t IMAGE dist
FROM node:24-slim
COPY . /app
USER 65532:65532
ENTRYPOINT ["node", "/app/podtender.mjs"]
