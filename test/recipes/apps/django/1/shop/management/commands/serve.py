import time

from django.core.management import BaseCommand
from django.db import Error, connection

from shop.models import Customer


class Command(BaseCommand):
    help = "Writes and reads without pause, and records in the table `queries` how each query went."

    def add_arguments(self, parser):
        parser.add_argument("label")

    def handle(self, label, **options):
        while True:
            for query in (lambda: Customer.add("Ada"), Customer.objects.last):
                error = None
                try:
                    query()
                except Error as failure:
                    error = str(failure)
                connection.cursor().execute("insert into queries values (%s, %s)", [label, error])
            time.sleep(0.05)
