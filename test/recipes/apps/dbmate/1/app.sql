insert into customers (name) values (:'customer');
select name from customers order by id;
