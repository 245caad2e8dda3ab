/** The key of a service's values in the chart. */
export const valuesKeyOf = (service) => service.replace(/-(\w)/g, (_, letter) => letter.toUpperCase());
