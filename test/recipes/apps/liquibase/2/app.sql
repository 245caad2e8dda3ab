insert into customers (full_name) values (:'customer');
select full_name from customers order by id;
