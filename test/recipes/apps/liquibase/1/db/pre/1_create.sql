--liquibase formatted sql
--changeset shop:create splitStatements:false
create table customers (id serial primary key, name text not null);
