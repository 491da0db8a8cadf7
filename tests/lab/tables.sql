-- The tables and indexes of n8n that the advisor reads, without the foreign keys.
-- A line that ends in a tag exists only there. Columns that tests rarely care about have defaults.
CREATE TABLE {prefix}execution_entity (
    id {serial},
    finished boolean NOT NULL DEFAULT false,
    mode varchar NOT NULL DEFAULT 'webhook',
    "retryOf" varchar,
    "retrySuccessId" varchar,
    "startedAt" {time},
    "stoppedAt" {time},
    "waitTill" {time},
    status varchar NOT NULL,
    "workflowId" varchar(36) NOT NULL,
    "deletedAt" {time},
    "storedAt" varchar(2) NOT NULL DEFAULT 'db', -- 2.x
    "jsonSizeBytes" bigint NOT NULL DEFAULT 0, -- 2.x
    "binaryDataSizeBytes" bigint NOT NULL DEFAULT 0, -- 2.x
    "workflowVersionId" varchar(36), -- 2.x
    "createdAt" {time} NOT NULL DEFAULT {now}
);
CREATE INDEX {prefix}by_deleted ON {prefix}execution_entity ("deletedAt");
CREATE INDEX {prefix}by_stopped ON {prefix}execution_entity ("stoppedAt"); -- sqlite
CREATE INDEX {prefix}by_status ON {prefix}execution_entity ("workflowId", status, id) WHERE "deletedAt" IS NULL; -- postgres 2.x
CREATE INDEX {prefix}by_stopped ON {prefix}execution_entity ("stoppedAt", status, "deletedAt") WHERE "stoppedAt" IS NOT NULL AND "deletedAt" IS NULL; -- postgres
CREATE INDEX {prefix}by_wait ON {prefix}execution_entity ("waitTill", status, "deletedAt") WHERE "waitTill" IS NOT NULL AND "deletedAt" IS NULL; -- postgres
CREATE INDEX {prefix}by_started ON {prefix}execution_entity ("workflowId", "startedAt") WHERE "startedAt" IS NOT NULL AND "deletedAt" IS NULL; -- postgres

CREATE TABLE {prefix}execution_data (
    "executionId" int PRIMARY KEY,
    "workflowData" {json} NOT NULL DEFAULT '{{}}',
    "workflowVersionId" varchar(36), -- 2.x
    data text NOT NULL
);

CREATE TABLE {prefix}execution_annotations (
    id {serial},
    "executionId" integer NOT NULL UNIQUE,
    vote varchar(6),
    note text
);

CREATE TABLE {prefix}workflow_entity (
    id varchar(36) PRIMARY KEY,
    name varchar(128) NOT NULL,
    active boolean NOT NULL DEFAULT true,
    nodes {json} NOT NULL DEFAULT '[]',
    connections {json} NOT NULL DEFAULT '{{}}',
    settings {json},
    "staticData" {json},
    "pinData" {json},
    meta {json},
    "versionId" char(36) NOT NULL DEFAULT '',
    "activeVersionId" varchar(36),
    "triggerCount" integer NOT NULL DEFAULT 0,
    "isArchived" boolean NOT NULL DEFAULT false,
    "createdAt" {time} NOT NULL DEFAULT {now},
    "updatedAt" {time} NOT NULL DEFAULT {now}
);

CREATE TABLE {prefix}workflow_history (
    "versionId" varchar(36) PRIMARY KEY,
    "workflowId" varchar(36) NOT NULL,
    authors varchar(255) NOT NULL DEFAULT 'lab',
    nodes {json} NOT NULL,
    connections {json} NOT NULL,
    name varchar(128),
    "createdAt" {time} NOT NULL DEFAULT {now},
    "updatedAt" {time} NOT NULL DEFAULT {now}
);
CREATE INDEX {prefix}by_history ON {prefix}workflow_history ("workflowId");

CREATE TABLE {prefix}workflow_published_version ("workflowId" varchar(36) PRIMARY KEY, "publishedVersionId" varchar(36) NOT NULL); -- 2.x

CREATE TABLE {prefix}webhook_entity (
    "webhookPath" varchar NOT NULL,
    method varchar NOT NULL,
    node varchar NOT NULL DEFAULT 'Webhook',
    "webhookId" varchar,
    "pathLength" integer,
    "workflowId" varchar(36) NOT NULL,
    PRIMARY KEY ("webhookPath", method)
);

CREATE TABLE {prefix}credentials_entity (
    id varchar(36) PRIMARY KEY,
    name varchar(128) NOT NULL,
    data text NOT NULL,
    type varchar(128) NOT NULL,
    "createdAt" {time} NOT NULL DEFAULT {now},
    "updatedAt" {time} NOT NULL DEFAULT {now}
);

CREATE TABLE {prefix}migrations (id {serial}, "timestamp" bigint NOT NULL, name varchar NOT NULL);
INSERT INTO {prefix}migrations ("timestamp", name) VALUES (1587669153312, 'InitialMigration1587669153312');
INSERT INTO {prefix}migrations ("timestamp", name) VALUES (1789995003141, 'AddExecutionScopesToCustomRoles1789995003141'); -- 2.x

CREATE TABLE {prefix}insights_metadata (
    "metaId" {serial},
    "workflowId" varchar(36) UNIQUE,
    "projectId" varchar(36),
    "workflowName" varchar(128) NOT NULL,
    "projectName" varchar(255) NOT NULL DEFAULT 'Lab'
);

CREATE TABLE {prefix}insights_raw (
    id {serial},
    "metaId" integer NOT NULL,
    type integer NOT NULL,
    value bigint NOT NULL,
    "timestamp" {time} NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX {prefix}by_raw ON {prefix}insights_raw ("timestamp", id); -- 2.x

CREATE TABLE {prefix}insights_by_period (
    id {serial},
    "metaId" integer NOT NULL,
    type integer NOT NULL,
    value bigint NOT NULL,
    "periodUnit" integer NOT NULL,
    "periodStart" {time} DEFAULT CURRENT_TIMESTAMP,
    UNIQUE ("periodStart", type, "periodUnit", "metaId")
);

CREATE TABLE {prefix}instance_version_history (id {serial}, major integer NOT NULL, minor integer NOT NULL, patch integer NOT NULL, "createdAt" {time} NOT NULL DEFAULT {now}); -- 2.x
INSERT INTO {prefix}instance_version_history (major, minor, patch) VALUES (2, 41, 1); -- 2.x
