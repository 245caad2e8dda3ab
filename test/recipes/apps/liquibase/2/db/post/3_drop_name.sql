--liquibase formatted sql
--changeset shop:drop-name splitStatements:false
drop function copy_name cascade;
alter table customers drop column name;
