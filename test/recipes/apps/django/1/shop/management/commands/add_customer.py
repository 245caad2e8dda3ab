from django.core.management import BaseCommand

from shop.models import Customer


class Command(BaseCommand):
    def add_arguments(self, parser):
        parser.add_argument("name")

    def handle(self, name, **options):
        Customer.add(name)
        print(*Customer.objects.order_by("id"), sep="\n")
