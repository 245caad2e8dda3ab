--liquibase formatted sql
--changeset shop:add-email splitStatements:false
alter table customers add column email text;
