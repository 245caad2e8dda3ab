from django.db import models


class Customer(models.Model):
    full_name = models.TextField(null=True)
    email = models.TextField(null=True)

    class Meta:
        db_table = "customers"

    def __str__(self):
        return self.full_name

    @classmethod
    def add(cls, name):
        cls.objects.create(full_name=name)
